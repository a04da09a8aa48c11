//go:build linux

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

// says runs a command, which has to succeed or fail as wanted, and to print each of the words.
func says(t *testing.T, w *harness.World, succeeds bool, line string, words ...string) {
	t.Helper()
	output, err := w.Command(w.Ctx, strings.Fields(line)...).CombinedOutput()
	t.Logf("$ pannier %s\n%s", line, output)
	must.Eq(t, succeeds, err == nil, must.Sprint(err))
	for _, word := range words {
		must.StrContains(t, strings.Join(strings.Fields(string(output)), " "), word)
	}
}

func TestNoDiagnosisNoWayOut(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a", "b"}, Features: provider.Features{Driver: cloudDriver}, ServerConfig: shortHeartbeats})
	w.Create(harness.Spec("db"))
	w.StartOnA(harness.Writer("db", "db"), "db")
	node, holder := w.A.NodeID(), w.Allocs("db")[0].ID[:8]
	says(t, w, false, "volume detach db a", holder, "stop that first")
	says(t, w, false, "volume detach -force -yes db a", "a task may be running")
	says(t, w, true, "volume detach db b", "not attached")
	says(t, w, false, "volume detach db nowhere", "not found")

	w.Provider.Fence("a")
	w.PowerOff(w.A)
	w.AwaitClaim("db", "a", "unpublishing")
	waiter := w.AwaitClaim("db", "b", "waiting").AllocID
	for _, line := range []string{"volume explain db", "volume status db", "volume status -stuck"} {
		says(t, w, true, line, "node-unpublish", node[:8])
	}
	says(t, w, true, "volume explain db", holder, "max_wait_for_unmount", "pannier node out-of-service "+node)
	says(t, w, true, "alloc status "+waiter, holder)
	says(t, w, true, "job status db", holder)
	says(t, w, false, "volume detach db a", "which is down", "by force at")
	says(t, w, false, "volume deregister -force -yes db", "a task may be running")

	w.Provider.Inject("db", provider.Detach, fails)
	says(t, w, true, "node purge -yes "+node)
	w.AwaitClaim("db", "a", "node-detached")
	says(t, w, false, "volume detach db "+node[:8], "controller-unpublish failed", "injected")
	w.Provider.HealAll()
	says(t, w, true, "volume detach db "+node)
	w.AwaitWriter("db", "b", ever)

	w.Provider.Inject("db", provider.Detach, fails)
	w.StopJob("db")
	w.AwaitClaim("db", "b", "node-detached")
	says(t, w, true, "volume deregister -force -yes db", "Abandoned", w.B.NodeID()[:8])
	w.Provider.HealAll()
	spec := harness.Spec("db")
	spec.ExternalID, spec.Context = w.Provider.Disk("db").ID, w.Provider.Disk("db").Context
	_, err := w.API().RegisterVolume(w.Ctx, spec)
	must.NoError(t, err)
	w.Run(harness.Writer("db", "db").On("b"))
	w.AwaitClaim("db", "b", "taken")
	w.AwaitAllocs("db", "running", 1)
}

func TestAVolumesWholeLifeFromTheCommandLine(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}, ServerConfig: "storage { deferred_delete = false }"})
	w.Create(harness.Spec("db"), harness.Spec("db2"))

	says(t, w, false, "volume modify db preallocate=perhaps", "modify failed", "tried again at")
	says(t, w, true, "volume status db", "infeasible", "preallocate <none> perhaps")
	says(t, w, true, "volume modify db description=orders")
	says(t, w, true, "volume modify db description=orders")
	must.Len(t, 2, w.Provider.Calls("db", provider.Modify))

	says(t, w, true, "volume expand db 16MiB")
	says(t, w, false, "volume expand db 9MiB", "cannot shrink")
	says(t, w, false, "volume expand db 9EiB")
	must.Eq(t, 16<<20, w.Volume("db").Capacity)

	says(t, w, true, "volume snapshot create db nightly", "nightly")
	says(t, w, false, "volume snapshot create db2 nightly", "another volume")
	says(t, w, true, "volume snapshot list db", "nightly")
	restored, clone := harness.Spec("restored"), harness.Spec("clone")
	restored.SnapshotID, clone.CloneID = "nightly", "db"
	restored.RequestedCapacityMin, clone.RequestedCapacityMin = 16<<20, 16<<20
	w.Create(restored, clone)
	must.Eq(t, "nightly", w.Volume("restored").SnapshotID)
	says(t, w, true, "volume status restored", "Restored From = nightly")
	says(t, w, true, "volume status clone", "Cloned From = db")

	says(t, w, false, "volume delete -when-unused db", "deferred_delete")
	says(t, w, false, "volume delete d")
	heal := w.Provider.Inject("db", provider.Delete, provider.Trouble{Code: codes.FailedPrecondition})
	says(t, w, false, "volume delete db", "delete failed")
	must.Eq(t, "ready", w.Volume("db").Phase)
	heal()
	says(t, w, true, "volume delete db")
	must.True(t, w.Provider.Disk("db2").Exists)
	w.Create(harness.Spec("db"))
	says(t, w, false, "volume snapshot create db nightly", "another volume")
	says(t, w, true, "volume snapshot delete "+harness.PluginID+" night", "no record")
	says(t, w, true, "volume snapshot delete "+harness.PluginID+" nightly")

	w.Provider.Inject("refused", provider.Create, provider.Trouble{Code: codes.InvalidArgument})
	_, err := w.API().CreateVolume(w.Ctx, harness.Spec("refused"))
	must.Eq(t, http.StatusBadRequest, api.StatusOf(err))
	_, _, err = w.API().Volume(w.Ctx, "refused", api.Query{})
	must.Eq(t, http.StatusNotFound, api.StatusOf(err))
}
