package artifacts

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/userns"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	argument = "pannier-artifact"
	// resultName is the file or folder that a download leaves in its folder.
	resultName = "result"
	nobody     = 65534
)

// forcedKind matches the start of a source such as git::https://….
var forcedKind = regexp.MustCompile(`^[a-z]+::`)

var usualVariables = strings.Fields("PATH HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy SSL_CERT_FILE SSL_CERT_DIR")

// An order goes to the process on its standard input, as it may hold secrets.
type order struct {
	Artifact workload.Artifact
	Limits   Limits
	Folder   string
}

func (o order) timeout() time.Duration {
	if strings.HasPrefix(o.Artifact.Source, "http") {
		return o.Limits.HTTPTimeout
	}
	return o.Limits.GitTimeout
}

// download returns once the process, and all that it has started, is gone.
func download(ctx context.Context, o order) error {
	text, err := json.Marshal(o)
	if err != nil {
		return err
	}
	if limit := o.timeout(); limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("it takes more than %s, which is the node's limit", limit))
		defer cancel()
	}
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "/proc/self/exe", argument)
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr, cmd.WaitDelay = "/", &complaint, &syscall.SysProcAttr{Setsid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// Git is kept to the network, where a repository's file or helper would be the node's.
	cmd.Env = []string{"HOME=" + o.Folder, "TMPDIR=" + o.Folder, "GIT_ALLOW_PROTOCOL=https:http:ssh:git", "GIT_TERMINAL_PROMPT=0"}
	for _, name := range slices.Concat(usualVariables, o.Limits.Variables) {
		if value, set := os.LookupEnv(name); set {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	if os.Geteuid() == 0 && !userns.RunningInUserNS() {
		if err := os.Chown(o.Folder, nobody, nobody); err != nil {
			return err
		}
	}
	// The input stays open, so that the process learns of the agent's death.
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	_, _ = input.Write(text) // then it has ended
	switch err := cmd.Wait(); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && complaint.Len() > 0:
		return errors.New(o.scrub(complaint.String()))
	default:
		return err
	}
}

// scrub keeps what may be secret out of a task's events, where the libraries and git quote a whole URL.
func (o order) scrub(message string) string {
	const leastSecret = 4
	pairs := []string{o.Folder + "/", ""}
	hide := func(secret string) {
		if len(secret) >= leastSecret {
			pairs = append(pairs, secret, structs.Redacted, url.QueryEscape(secret), structs.Redacted)
		}
	}
	if source, err := url.Parse(forcedKind.ReplaceAllString(o.Artifact.Source, "")); err == nil {
		password, _ := source.User.Password()
		hide(cmp.Or(password, source.User.Username()))
		for name, values := range source.Query() {
			if name != "checksum" {
				hide(values[0])
			}
		}
	}
	for name, value := range o.Artifact.Options {
		if name != "checksum" {
			hide(value)
		}
	}
	return errs.Shorten(strings.Join(strings.Fields(strings.NewReplacer(pairs...).Replace(message)), " "), errs.MaxMessage/2)
}
