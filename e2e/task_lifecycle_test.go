//go:build linux

package e2e

import (
	"os"
	"os/user"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/harness"
)

func TestADataFolderMayBeAndHoldLinks(t *testing.T) {
	t.Parallel()
	w := harness.New(t, harness.Options{Clients: []string{"a"}})
	server := w.Servers[0].Dir
	for _, path := range []string{server, server + "/server", w.A.Dir, w.A.Dir + "/alloc", w.A.Dir + "/client", w.A.Dir + "/client/csi", w.A.Dir + "/client/tasks"} {
		elsewhere := filepath.Join(w.Dir, "real-"+filepath.Base(path))
		w.Must(os.Mkdir(elsewhere, 0o711))
		w.Must(os.RemoveAll(path))
		w.Must(os.Symlink(elsewhere, path))
	}
	w.Boot()
	w.Create(harness.Spec("db"))
	runBatch(w, harness.Batch("put", "put", "/data/rows", "precious").Mount("data", "db", harness.SingleWriter), "complete")
	w.Run(harness.Batch("get", "get", "/data/rows").Mount("data", "db", harness.SingleWriter))
	must.Eq(t, "precious\n", w.Output(w.AwaitAllocs("get", "complete", 1)[0].ID))
	w.AwaitFree("db")
}

func TestATaskHasItsUsersHome(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}, NoPlugin: true})
	home := "/"
	if nobody, err := user.LookupId("65534"); err == nil {
		home = nobody.HomeDir
	}
	job := harness.Batch("env", "get", "/proc/self/environ")
	job.Task.Env["LAST"] = "the worker prints up to here\n"
	w.Run(job)
	must.StrContains(t, "\x00"+w.Output(w.AwaitAllocs("env", "complete", 1)[0].ID), "\x00HOME="+home+"\x00")
}

func TestRunningAFailedJobAgainRetriesIt(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}, NoPlugin: true})
	for tries := 1; tries <= 2; tries++ {
		w.Run(harness.Batch("broken", "get", "/missing"))
		w.AwaitAllocs("broken", "failed", tries)
	}
}
