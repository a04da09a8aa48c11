package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func attachesReadOnly(w *world) { w.provider.controller.AttachReadOnly = true }

func sharer(job, node string, readOnly bool) *workload.Job {
	request := uses("db", structs.MultiNodeSingleWriter)
	request.ReadOnly = readOnly
	return service(job, node, request)
}

func (w *world) wantReadOnly(want map[string]bool) {
	w.t.Helper()
	got, d := map[string]bool{}, w.provider.named("db")
	for machine := range d.attached {
		got[machine] = d.readOnly[machine]
	}
	must.Eq(w.t, want, got)
}

func TestOnlyANodeWithAWriterIsAttachedWritable(t *testing.T) {
	w := withVolume(t, attachesReadOnly)
	w.run(sharer("writer", "a", false))
	w.run(sharer("beside", "a", true))
	w.run(sharer("far", "b", true))
	w.run(sharer("far-too", "b", true))
	w.wantCalls("attach db a", "attach db b")
	w.wantReadOnly(map[string]bool{"a": false, "b": true})
}

func TestAWriterAvoidsTheNodesOfReaders(t *testing.T) {
	w := withVolume(t, attachesReadOnly)
	w.run(sharer("one", "a", true))
	w.run(sharer("two", "c", true))
	w.run(service("makes-b", "b"))
	w.run(service("the-fullest", "b"))
	w.run(sharer("writer", "", false))
	w.wantRunning("writer", "b")
}

func TestReadersAreReplacedForAWriterThatHasNoOtherNode(t *testing.T) {
	w := withVolume(t, attachesReadOnly)
	w.run(sharer("reader", "a", true))
	w.run(sharer("writer", "a", false))
	w.pass(3 * time.Second)
	w.wantRunning("writer", "a")
	w.wantRunning("reader", "a")
	w.wantCalls("attach db a", "detach db a", "attach db a")
	w.wantReadOnly(map[string]bool{"a": false})
}

func TestReadersStayIfTheDriverCannotAttachReadOnly(t *testing.T) {
	w := withVolume(t)
	w.run(sharer("reader", "a", true))
	w.run(sharer("writer", "a", false))
	w.wantRunning("writer", "a")
	w.wantCalls("attach db a")
}

func TestARestoredBackupMayBeWrongAboutReadOnly(t *testing.T) {
	for _, readOnly := range []bool{true, false} {
		w := withVolume(t, attachesReadOnly)
		w.run(sharer("app", "a", readOnly))
		backup := w.persist(w.store)
		w.stopJob("app")
		w.run(sharer("app", "a", !readOnly))
		w.restore(backup)
		w.checkSettled()
		w.wantRunning("app", "a")
		must.False(t, !readOnly && w.provider.named("db").readOnly["a"])
	}
}

func TestAFreedSharersRecordCannotComeBack(t *testing.T) {
	w := withVolume(t)
	w.run(service("first", "a", uses("db", structs.MultiNodeMultiWriter)))
	w.run(service("last", "a", uses("db", structs.MultiNodeMultiWriter)))
	must.MapLen(t, 2, w.node("a").file.synced.Records)
	w.stopJob("first")
	must.MapLen(t, 1, w.node("a").file.synced.Records)
}
