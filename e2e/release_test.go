//go:build linux

package e2e

import (
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

var (
	ever  time.Time
	hold  = provider.Trouble{Hold: true}
	fails = provider.Trouble{Code: codes.Internal}
)

// startDB starts a world in which the job db writes the volume db on A.
func startDB(t *testing.T, options harness.Options) *harness.World {
	t.Helper()
	w := harness.Start(t, options)
	w.Create(harness.Spec("db"))
	w.StartOnA(harness.Writer("db", "db"), "db")
	return w
}

// transcript lists calls as "method node".
func transcript(calls []provider.Call) (lines []string) {
	for _, call := range calls {
		lines = append(lines, on(call.Method, call.Node))
	}
	return lines
}

func on(method provider.Method, node string) string { return string(method) + " " + node }

var upAndDown = []provider.Method{provider.Attach, provider.Stage, provider.Mount, provider.Unmount, provider.Unstage, provider.Detach}

func TestAVolumeFollowsItsWorkload(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{})

	_, err := w.API().DeleteVolume(w.Ctx, "db", nil)
	must.Eq(t, http.StatusConflict, api.StatusOf(err))
	must.ErrorContains(t, err, w.Allocs("db")[0].ID[:8])
	_, err = w.API().DeregisterVolume(w.Ctx, "db", false)
	must.Eq(t, http.StatusConflict, api.StatusOf(err))
	must.SliceEmpty(t, w.Provider.Calls("db", provider.Delete))

	w.Drain(w.A)
	w.AwaitWriter("db", "b", ever)
	w.StopJob("db")
	w.AwaitFree("db")
	var want []string
	for _, node := range []string{"a", "b"} {
		for _, method := range upAndDown {
			want = append(want, on(method, node))
		}
	}
	must.Eq(t, want, transcript(w.Provider.Calls("db", upAndDown...)))
	must.Len(t, 2, w.Provider.WritePeriods("db"))

	_, err = w.API().DeleteVolume(w.Ctx, "db", nil)
	must.NoError(t, err)
	must.False(t, w.Provider.Disk("db").Exists)
}

func TestAnUnmountIsCheckpointedWhileTheControllerFails(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{})
	heal := w.Provider.Inject("db", provider.Detach, fails)
	w.Drain(w.A)
	w.AwaitCalls("db", provider.Detach, 3)
	w.AwaitClaim("db", "a", "node-detached")

	// The node's part is done, so the release no longer needs it.
	w.A.PowerOff()
	heal()
	w.AwaitWriter("db", "b", ever)
	must.Len(t, 1, w.Provider.Calls("db", provider.Unmount))
}

func TestOrphanedClaimIsReleasedWithoutItsJob(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{})
	heal := w.Provider.Inject("db", provider.Unmount, fails)
	_, err := w.API().StopJob(w.Ctx, "db", true)
	must.NoError(t, err)
	w.AwaitCalls("db", provider.Unmount, 1)
	must.NoError(t, w.API().CollectGarbage(w.Ctx))
	_, _, err = w.API().Job(w.Ctx, "db", api.Query{})
	must.Eq(t, http.StatusNotFound, api.StatusOf(err))
	w.AwaitClaim("db", "a", "unpublishing")

	w.Run(harness.Writer("next", "db").On("b"))
	heal()
	w.AwaitWriter("db", "b", ever)
}

func TestUncertainAttachIsDetachedBeforeTheVolumeMoves(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{})
	w.Create(harness.Spec("db"))
	w.Provider.Inject("db", provider.Attach, provider.Trouble{Node: "a", Code: codes.DeadlineExceeded, Anyway: true})
	heal := w.Provider.Inject("db", provider.Detach, fails)
	w.Run(harness.Writer("db", "db").On("a"))
	w.AwaitCalls("db", provider.Attach, 2)
	must.Eq(t, "attaching", w.Volume("db").Attachments[0].State)

	w.Run(harness.Writer("db", "db").On("b"))
	w.AwaitCalls("db", provider.Detach, 3)
	must.SliceNotContains(t, transcript(w.Provider.Calls("db")), on(provider.Attach, "b"))
	heal()
	w.AwaitWriter("db", "b", ever)
	must.SliceNotContains(t, transcript(w.Provider.Calls("db")), on(provider.Stage, "a"))
}

func TestNoExitPathSkipsRelease(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{})
	w.Create(harness.Spec("completes"), harness.Spec("fails"), harness.Spec("no-program"), harness.Spec("got"), harness.Spec("denied"))
	w.Provider.Inject("denied", provider.Attach, fails)
	missing := harness.Batch("no-program").Mount("data", "no-program", harness.SingleWriter)
	missing.Task.Config = map[string]any{"command": "/bin/missing"}
	w.Run(
		harness.Batch("completes", "put", "/data/note", "done").Mount("data", "completes", harness.SingleWriter),
		harness.Batch("fails", "get", "/data/absent").Mount("data", "fails", harness.SingleWriter),
		missing,
		harness.Writer("half", "got").Mount("other", "denied", harness.SingleWriter),
	)
	w.AwaitAllocs("completes", "complete", 1)
	w.AwaitAllocs("fails", "failed", 1)
	w.AwaitAllocs("no-program", "failed", 1)
	w.AwaitCalls("got", provider.Attach, 1)
	w.AwaitCalls("denied", provider.Attach, 1)
	w.StopJob("half")

	for volume := range w.Provider.Disks() {
		w.AwaitFree(volume)
		must.SliceNotEmpty(t, w.Provider.Calls(volume, provider.Detach), must.Sprint(volume))
	}
}

func TestARescheduledTaskGetsItsVolumeBack(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{})
	killed := time.Now()
	w.Must(w.A.Signal(w.A.Processes("/bin/worker", "write")[0], syscall.SIGKILL))
	w.AwaitAllocs("db", "failed", 1)
	w.AwaitFree("db")
	w.AwaitWriter("db", w.AwaitAllocs("db", "running", 1)[0].NodeName, killed)
}

func TestHandoverCollisionMakesTheReplacementWait(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{})
	heal := w.Provider.Inject("db", provider.Unmount, fails)
	w.Drain(w.A)
	waiter := w.AwaitClaim("db", "b", "waiting")
	w.AwaitReason("db", "db")
	w.AwaitCalls("db", provider.Unmount, 4)
	must.SliceEmpty(t, w.Provider.Calls("db", provider.Detach))
	heal()

	must.Eq(t, waiter.AllocID, w.AwaitWriter("db", "b", ever).Alloc)
	must.Zero(t, w.AwaitAllocs("db", "running", 1)[0].TaskStates["task"].Restarts)
	must.Len(t, 2, w.Allocs("db"))

	canary := harness.Writer("db", "db")
	canary.Group.Update.Canary = new(1)
	must.ErrorContains(t, w.Submit(canary), "canar")
}

func TestAReplacementOnTheSameNodeCostsNoDetach(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{})
	updated, began := harness.Writer("db", "db"), time.Now()
	updated.Task.Env["VERSION"] = "2"
	w.Run(updated)
	w.AwaitWriter("db", "a", began)
	must.Eq(t, []string{on(provider.Attach, "a")}, transcript(w.Provider.Calls("db", provider.Attach, provider.Detach)))
}

func TestBrokenOrRepeatedDetachIsFollowedByAFreshAttach(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]provider.Trouble{
		"fails midway": {Code: codes.Internal, Anyway: true},
		"answers late": hold,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := startDB(t, harness.Options{})
			heal := w.Provider.Inject("db", provider.Detach, trouble)
			w.StopJob("db")
			w.AwaitCalls("db", provider.Detach, 1)
			began := time.Now()
			w.Run(harness.Writer("next", "db").On("a"))
			if trouble.Hold {
				w.AwaitReason("next", "db")
				heal()
			}
			w.AwaitWriter("db", "a", began)
			must.Len(t, 2, w.Provider.Calls("db", provider.Attach))
			must.Eq(t, []string{"a"}, w.Provider.Disk("db").Attached)
		})
	}
}

func TestRetryStormIsBoundedAndEndsWithTheVolume(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{})
	w.Provider.Inject("db", provider.Detach, fails)
	w.StopJob("db")
	w.AwaitCalls("db", provider.Detach, 1)
	_, before, err := w.API().Volume(w.Ctx, "db", api.Query{})
	must.NoError(t, err)

	const tries = 6
	calls := w.AwaitCalls("db", provider.Detach, tries)
	must.Greater(t, 500*time.Millisecond, calls[tries-1].Began.Sub(calls[tries-2].Ended))
	_, after, err := w.API().Volume(w.Ctx, "db", api.Query{})
	must.NoError(t, err)
	must.Less(t, 4*uint64(len(w.Provider.Calls("db", provider.Detach))), after.Index-before.Index)

	w.Await("the forced deregistration", func() error {
		_, err := w.API().DeregisterVolume(w.Ctx, "db", true)
		return err
	})
	// Another volume's retries are the clock: they outlast the back-off that db had reached.
	gone := time.Now()
	w.Create(harness.Spec("clock"))
	w.Provider.Inject("clock", provider.Attach, fails)
	w.Run(harness.Writer("clock", "clock"))
	w.AwaitCalls("clock", provider.Attach, tries)
	calls = w.Provider.Calls("db", provider.Detach)
	must.Less(t, 500*time.Millisecond, calls[len(calls)-1].Began.Sub(gone))
	w.A.PowerOff() // the abandoned attachment stays at the provider, so the world cannot settle
}
