//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
)

// copyFolder gives a host what an image of the other's disk would hold: no mount, and no socket.
func copyFolder(w *harness.World, from, to *cluster.Host) {
	w.Must(from.SignalAgent(syscall.SIGSTOP))
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(from.Dir))
	w.Must(err)
	w.Must(filepath.WalkDir(from.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		target := to.Dir + strings.TrimPrefix(path, from.Dir)
		switch {
		case err != nil:
		case slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint == path }):
			w.Must(os.Mkdir(target, 0o700))
			return fs.SkipDir
		case entry.IsDir():
			return os.Mkdir(target, info.Mode().Perm())
		case entry.Type().IsRegular():
			content, err := os.ReadFile(path)
			return errors.Join(err, os.WriteFile(target, content, info.Mode().Perm()))
		}
		return err
	}))
	w.Must(from.SignalAgent(syscall.SIGCONT))
}

func healthOf(w *harness.World, h *cluster.Host) (status int, body string) {
	request, err := http.NewRequestWithContext(w.Ctx, http.MethodGet, h.URL()+"/v1/agent/health", nil)
	w.Must(err)
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	w.Must(err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	w.Must(err)
	return reply.StatusCode, string(text)
}

func TestACopyOfAClientIsRefusedUntilItTakesANewIdentity(t *testing.T) {
	t.Parallel()
	const remedy = "node reset-identity"
	w := startDB(t, harness.Options{})
	alloc := w.AwaitAllocs("db", "running", 1)[0].ID
	writer, calls := w.A.Processes("/bin/worker"), transcript(w.Provider.Calls("db"))
	clone := w.AddClient("clone")
	copyFolder(w, w.A, clone)
	originalIsUndisturbed := func() {
		t.Helper()
		now := time.Now()
		w.Until("the original to write on", func() bool { return w.Provider.WritePeriods("db")[0].Last.After(now) })
		must.Len(t, 1, w.Provider.WritePeriods("db"))
		must.Eq(t, writer, w.A.Processes("/bin/worker"))
		must.SliceEmpty(t, clone.Processes("/bin/worker"))
		must.Eq(t, calls, transcript(w.Provider.Calls("db")))
		must.Eq(t, alloc, w.AwaitAllocs("db", "running", 1)[0].ID)
		node, _, err := w.API().Node(w.Ctx, w.A.NodeID(), api.Query{})
		must.NoError(t, err)
		must.Eq(t, "a ready", node.Name+" "+node.Status)
	}

	w.Must(clone.PowerOn())
	w.Await("the copy's health to name the remedy", func() error {
		if status, body := healthOf(w, clone); status != http.StatusServiceUnavailable || !strings.Contains(body, remedy) {
			return fmt.Errorf("it is %d: %s", status, body)
		}
		return nil
	})
	log, err := os.ReadFile(clone.LogFile())
	must.NoError(t, err)
	must.StrContains(t, string(log), remedy)

	// New work for the node goes to the original alone.
	w.Create(harness.Spec("other"))
	runBatch(w, harness.Batch("other", "put", "/data/note", "x").Mount("data", "other", harness.SingleWriter).On("a"), "complete")
	w.AwaitFree("other")
	for _, call := range w.Provider.Calls("other", upAndDown...) {
		must.Eq(t, "a", call.Node)
	}
	originalIsUndisturbed()

	w.Must(clone.StopAgent(w.Ctx, syscall.SIGTERM))
	w.CLI("node", "reset-identity", "-data-dir", clone.Dir)
	w.Must(clone.StartAgent())
	w.Must(clone.AwaitStatus(w.Ctx, "ready"))
	must.NotEq(t, w.A.NodeID(), clone.NodeID())
	must.Eq(t, "x\n", runBatch(w, harness.Batch("get", "get", "/data/note").Mount("data", "other", harness.SingleWriter).On("clone"), "complete"))
	originalIsUndisturbed()
}
