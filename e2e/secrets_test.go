//go:build linux

package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

func TestSecretsLostOrExposed(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}})
	search := func(where string, text []byte) {
		t.Helper()
		test.False(t, bytes.Contains(text, []byte(harness.Secret)), test.Sprint("the secret is in ", where))
	}
	events := recordEvents(w)

	plantSecrets(t, w)
	ids := []string{"db", "bad-flag", "sealed", harness.PluginID, w.A.NodeID()}
	for _, job := range []string{"db", "bad-flag"} {
		ids = append(ids, w.Allocs(job)[0].ID, w.Allocs(job)[0].EvalID)
		search("the status of job "+job, []byte(w.CLI("job", "status", "-verbose", job)))
	}
	readEveryRoute(t, w, ids, search)

	// Reading changed nothing: the plugin is still given the real values.
	value(w.API().StopAlloc(w.Ctx, w.Allocs("db")[0].ID))(t)
	must.StrContains(t, fmt.Sprint(w.AwaitCalls("db", provider.Mount, 2)[1].Request), harness.Secret)
	must.StrContains(t, fmt.Sprint(w.Provider.Calls("bad-flag", provider.Stage)[0].Request), "job="+harness.Secret)

	seen := events()
	must.StrContains(t, string(seen), api.Redacted)
	search("an event", seen)
	var backup bytes.Buffer
	w.Must(w.API().SaveBackup(w.Ctx, api.Query{}, &backup))
	search("a backup", value(io.ReadAll(value(gzip.NewReader(&backup))(t)))(t))
	// A restore leaves a Raft snapshot among the server's files. The harness searches the logs.
	w.Must(w.API().SaveBackup(w.Ctx, api.Query{}, &backup))
	value(w.API().RestoreBackup(w.Ctx, &backup))(t)
	test.SliceEmpty(t, filesWithSecret(w))
}

// filesWithSecret lists the first server's files that hold the secret in the clear.
func filesWithSecret(w *harness.World) (found []string) {
	w.Must(filepath.WalkDir(w.Servers[0].Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			text, _ := os.ReadFile(path) // the server may have removed it since
			if bytes.Contains(text, []byte(harness.Secret)) {
				found = append(found, path)
			}
		}
		return nil
	}))
	return found
}

// plantSecrets puts the secret in every place that takes one, and leaves a mount failing on a flag that holds it.
func plantSecrets(t *testing.T, w *harness.World) {
	secrets := map[string]string{"password": harness.Secret}
	flag := func(name string) *api.CSIMountOptions {
		return &api.CSIMountOptions{MountFlags: []string{name + "=" + harness.Secret}}
	}
	class, bad := &api.VolumeClassSpec{Name: "sealed", PluginID: harness.PluginID, Secrets: secrets}, harness.Spec("bad-flag")
	bad.Class = class.Name
	// The plugin would make no volume with these flags, so they come in a second round.
	for range 2 {
		value(w.API().ApplyVolumeClass(w.Ctx, class))(t)
		w.Create(harness.Spec("db"), bad)
		class.MountOptions, bad.MountOptions = flag("class"), flag("volume")
	}
	value(w.API().CreateSnapshot(w.Ctx, &api.Snapshot{SourceVolumeID: "db", Name: "nightly", Secrets: secrets}))(t)
	w.Run(harness.Writer("db", "db"))
	w.AwaitWriter("db", "a", ever)

	job := harness.Writer("bad-flag", "bad-flag")
	job.Group.Volumes["data"].MountOptions = flag("job")
	source := &api.JobSubmission{Format: "json", Source: string(value(json.Marshal(job.Job))(t))}
	value(w.API().RegisterJob(w.Ctx, api.JobRequest{Job: job.Job, Submission: source}))(t)
	w.AwaitReason("bad-flag", "last error")
	value(w.API().DeleteVolumeWhenUnused(w.Ctx, "bad-flag", secrets))(t)
}

// recordEvents follows every topic until the function that it returns is called.
func recordEvents(w *harness.World) (stop func() []byte) {
	ctx, cancel := context.WithCancel(w.Ctx)
	all, done := new(bytes.Buffer), make(chan struct{})
	go func() {
		defer close(done)
		_ = w.API().Events(ctx, nil, 1, func(batch *api.Events) error { return json.NewEncoder(all).Encode(batch) }) // it ends by being cancelled
	}()
	return func() []byte {
		cancel()
		<-done
		return all.Bytes()
	}
}

// readEveryRoute tries each GET in the manual, which another test keeps complete, on each of the IDs.
func readEveryRoute(t *testing.T, w *harness.World, ids []string, search func(string, []byte)) {
	routes := regexp.MustCompile("`GET (/v1/[^`]+)`").FindAllStringSubmatch(string(value(os.ReadFile("../docs/api.md"))(t)), -1)
	must.Greater(t, 40, len(routes))
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	read := map[string]bool{"/v1/event/stream": true}
	for _, route := range routes {
		for _, id := range ids {
			path := strings.Replace(route[1], "ID", id, 1)
			if read[path] {
				continue
			}
			read[path] = true
			resp, err := client.Get(w.Server().URL() + path + "?task=task&plugin_id=" + harness.PluginID)
			must.NoError(t, err)
			search(path, value(io.ReadAll(resp.Body))(t))
			must.NoError(t, resp.Body.Close())
		}
	}
}

func TestRestoreWithoutTheKeys(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a", "b"}})
	w.Create(harness.Spec("db"), harness.Spec("logs"))
	w.StartOnA(harness.Writer("db", "db"), "db")
	backup := filepath.Join(w.Dir, "backup.snap")
	says(t, w, true, "operator keys rotate", "export the keys again")
	says(t, w, true, "operator snapshot save "+backup, "operator keys export")
	keys := exportKeys(w)

	restoreToNewServers(w, backup, "")
	says(t, w, true, "operator snapshot restore "+backup, "To Be Given Again", "volume default db password", "volume default logs password")
	w.Run(harness.Writer("logs", "logs").On("b"))
	for _, id := range []string{"db", "logs"} {
		w.Until("the volume to wait for its secret", func() bool { return strings.Contains(w.CLI("volume", "explain", id), `secret "password"`) })
	}
	says(t, w, true, "volume explain logs", "operator keys import FILE", "volume create FILE")
	says(t, w, false, "volume snapshot create db nightly", "operator keys import")
	must.SliceEmpty(t, w.Provider.Calls("logs", provider.Attach))
	now := time.Now()
	w.Until("the running task to write on", func() bool { return w.AwaitWriter("db", "a", ever).Last.After(now) })

	w.Create(harness.Spec("logs"))
	w.AwaitWriter("logs", "b", ever)
	says(t, w, false, "operator keys import "+backup)
	says(t, w, true, "operator keys import "+keys, "keys added: 2", "export the keys again")
	must.Eq(t, "0", strings.TrimSpace(w.CLI("operator", "keys", "import", "-t", "{{len .Lost}}", keys)))
	w.CLI("volume", "snapshot", "create", "db", "nightly")
	must.StrContains(t, fmt.Sprint(w.Provider.Calls("db", provider.CreateSnapshot)[0].Request), harness.Secret)
}

// exportKeys returns the path of an export.
func exportKeys(w *harness.World) string {
	path := filepath.Join(w.Dir, "exported.json")
	w.Must(os.WriteFile(path, []byte(w.CLI("operator", "keys", "export")), 0o600))
	return path
}
