//go:build linux

package e2e

import (
	"os"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/client/copier"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

func startWithSlowRestic(t *testing.T, options harness.Options) *backedUp {
	w := newBackedUp(t, options)
	w.bareNode()()
	w.boot()
	return w
}

func TestABackupOutlivesItsLeader(t *testing.T) {
	w := startWithSlowRestic(t, harness.Options{Servers: 3})
	w.runJob(directories)
	for _, beginAndHold := range []func() (string, func()){w.beginAndHoldPause, w.beginAndHoldCopy} {
		id, release := beginAndHold()
		leader := w.Leader()
		w.Must(leader.StopAgent(w.Ctx, syscall.SIGKILL))
		w.Leader()
		release()
		w.wantEnd(id, "")
		w.wantWrites()
		w.Must(leader.StartAgent())
		w.Leader()
	}
	must.Len(t, 2, w.backups("vault"))
}

func TestABackupWhoseAgentIsKilledOrWhoseJobIsStopped(t *testing.T) {
	w := startWithSlowRestic(t, harness.Options{})
	w.runJob(directories)

	id, release := w.beginAndHoldPause()
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	release()
	w.Must(w.A.StartAgent())
	w.wantEnd(id, "restarted")
	w.wantWrites()

	id, release = w.beginAndHoldPause()
	w.StopJob("db")
	w.AwaitAllocs("db", "complete", 1)
	release()
	w.wantEnd(id, "was stopped")

	// Once the snapshots are cut, it needs neither the job nor the same agent.
	w.Run(w.job)
	w.AwaitAllocs("db", "running", 1)
	id, release = w.beginAndHoldCopy()
	w.StopJob("db")
	w.AwaitFree("data")
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	release()
	w.Must(w.A.StartAgent())
	w.wantEnd(id, "")
}

func TestABackupNamesWhatIsWrongWithItsRepository(t *testing.T) {
	w := newBackedUp(t, harness.Options{})
	installRestic := w.bareNode()
	w.boot()
	w.runJob(directories)
	says(t, w.World, false, "backup create -job db", "restic is not installed")
	must.FileNotExists(t, w.Provider.Folder("data")+"/mode")
	installRestic()
	w.Until("the node to find restic", func() bool {
		node, _, err := w.API().Node(w.Ctx, w.A.NodeID(), api.Query{})
		return err == nil && node.Attributes["copier.restic"] != ""
	})
	good := w.create("-job", "db").ID

	// The copier that clears up after a killed one has to remove its lock first.
	killed, release := w.beginAndHoldCopy()
	for _, pid := range w.A.Processes("/proc/self/exe", copier.Argument) {
		w.Must(w.A.Signal(pid, syscall.SIGKILL))
	}
	w.wantEnd(killed, "before the copy did")
	release()
	w.Until("its lock and its data to go", func() bool { return len(w.locks()) == 0 && !w.inRepository(killed) })
	must.True(t, w.inRepository(good))

	allFail := func(cause string) {
		t.Helper()
		for _, line := range []string{"backup create -job db", "backup list -repository vault", "backup restore -yes " + good} {
			says(t, w.World, false, line, cause)
		}
		w.wantNothingLeft()
		w.wantWrites()
	}
	w.repository.Password = "not the password"
	w.applyRepository()
	allFail(`the password of repository "vault" is wrong`)
	w.repository.Password = testenv.ResticPassword
	w.applyRepository()

	w.Must(os.Rename(w.repository.URL, w.repository.URL+".away"))
	allFail("is it mounted?")
	for _, b := range w.backups("") {
		must.Eq(t, "", b.CleanupError, must.Sprint("a copier that never began has left nothing to remove"))
	}
	must.DirNotExists(t, w.repository.URL)
	w.Must(os.Rename(w.repository.URL+".away", w.repository.URL))
	w.wantEnd(w.create("-job", "db").ID, "")
}
