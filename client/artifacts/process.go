package artifacts

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	getter "github.com/hashicorp/go-getter/v2"

	"github.com/pannier-io/pannier/structs/workload"
)

func init() {
	if len(os.Args) != 2 || os.Args[1] != argument {
		return
	}
	var o order
	err := json.NewDecoder(os.Stdin).Decode(&o)
	go func() { // it ends with the process
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = syscall.Kill(0, syscall.SIGKILL)
	}()
	if err == nil {
		err = o.confine()
	}
	if err == nil {
		err = o.get()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// confine makes the process the folder's owner, and bounds each file. The library would cut one short at its own limit, and say nothing.
func (o order) confine() error {
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) // so that the kernel kills it before any task
	var folder syscall.Stat_t
	if err := syscall.Stat(o.Folder, &folder); err != nil {
		return err
	}
	if size := uint64(max(o.Limits.MaxDownload, o.Limits.MaxUnpacked)); o.Limits.MaxDownload > 0 && o.Limits.MaxUnpacked > 0 {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: size}); err != nil {
			return err
		}
	}
	if int(folder.Uid) != os.Geteuid() {
		if err := cmp.Or(syscall.Setgroups(nil), syscall.Setgid(int(folder.Gid)), syscall.Setuid(int(folder.Uid))); err != nil {
			return fmt.Errorf("give up root: %w", err)
		}
	}
	if _, err := os.Stat(o.Folder); err != nil {
		return fmt.Errorf("let other users pass through the agent's data_dir, with the mode 0711: %w", errors.Unwrap(err))
	}
	return nil
}

func (o order) get() error {
	a, header := o.Artifact, http.Header{}
	for name, value := range a.Headers {
		header.Set(name, value)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: a.Insecure}
	web := &getter.HttpGetter{Header: header, XTerraformGetDisabled: true, DoNotCheckHeadFirst: true, Client: &http.Client{Transport: bounded{transport, o.Limits.MaxDownload}}}
	git := &getter.GitGetter{Detectors: []getter.Detector{new(getter.GitHubDetector), new(getter.GitDetector), new(getter.GitLabDetector)}}
	client := &getter.Client{Getters: []getter.Getter{git, web}, Decompressors: decompressors(o.Limits)}
	mode := map[workload.ArtifactMode]getter.Mode{workload.ArtifactAny: getter.ModeAny, workload.ArtifactFile: getter.ModeFile, workload.ArtifactDir: getter.ModeDir}[a.Mode]
	result := filepath.Join(o.Folder, resultName)
	if _, err := client.Get(context.Background(), &getter.Request{Src: withOptions(a.Source, a.Options), Dst: result, GetMode: mode, DisableSymlinks: true}); err != nil {
		return err
	}
	return o.checkSize(result)
}

func (o order) checkSize(result string) error {
	var total int64
	err := filepath.Walk(result, func(_ string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		return err
	})
	if limit := o.Limits.MaxUnpacked; limit > 0 && total > limit {
		return tooLarge(limit)
	}
	return err
}

func tooLarge(limit int64) error {
	return fmt.Errorf("it is larger than %s, which is the node's limit", humanize.Bytes(uint64(limit)))
}

func withOptions(source string, options map[string]string) string {
	query, separator := url.Values{}, "?"
	for name, value := range options {
		query.Set(name, value)
	}
	if len(query) == 0 {
		return source
	} else if strings.Contains(source, "?") {
		separator = "&"
	}
	return source + separator + query.Encode()
}

// bounded fails a reply that is longer than the limit, unless that is zero.
type bounded struct {
	http.RoundTripper
	limit int64
}

func (b bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := b.RoundTripper.RoundTrip(request)
	if err != nil || b.limit == 0 {
		return reply, err
	}
	if reply.ContentLength > b.limit {
		return nil, errors.Join(tooLarge(b.limit), reply.Body.Close())
	}
	reply.Body = http.MaxBytesReader(nil, reply.Body, b.limit)
	return reply, nil
}
