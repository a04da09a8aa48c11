package volumewatcher

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// moment is enough for all that needs no back-off.
const moment = 800 * time.Millisecond

// withVolume is a world with no faults but those that the test makes, and a volume "db".
func withVolume(t *testing.T, options ...func(*world)) *world {
	w := newWorld(t, 1, options...)
	w.do(createOrder("db"))
	w.wantCalls("create db")
	return w
}

// withWriter is withVolume, with job "app" writing on node a.
func withWriter(t *testing.T, options ...func(*world)) *world {
	w := withVolume(t, options...)
	w.run(writer("a"))
	w.wantRunning("app", "a")
	w.provider.calls = nil
	return w
}

func writer(node string) *workload.Job {
	return service("app", node, uses("db", structs.SingleNodeWriter))
}

func (w *world) do(cmd state.Command) {
	w.t.Helper()
	must.NoError(w.t, w.commit(cmd))
	w.pass(moment)
}

func (w *world) run(job *workload.Job) { w.t.Helper(); w.do(w.runOrder(job)) }
func (w *world) stopJob(id string)     { w.t.Helper(); w.do(w.stopOrder(id, false)) }

func (w *world) breakStep(step structs.Step, t callFault) { w.provider.faults[step] = t }
func (w *world) repairStep(step structs.Step)             { delete(w.provider.faults, step) }

// wantCalls checks the calls since it last did.
func (w *world) wantCalls(want ...string) {
	w.t.Helper()
	if !slices.Equal(w.provider.calls, want) {
		w.fail("the calls were %q, not %q", w.provider.calls, want)
	}
	w.provider.calls = nil
}

// wantRepeats is wantCalls, with a run of retries counted as one.
func (w *world) wantRepeats(want ...string) {
	w.t.Helper()
	w.provider.calls = slices.Compact(w.provider.calls)
	w.wantCalls(want...)
}

func (w *world) wantRunning(job string, nodes ...string) {
	w.t.Helper()
	if got := w.runningOn(job); !slices.Equal(got, nodes) {
		w.fail("%s runs on %q, not %q", job, got, nodes)
	}
}

func (w *world) wantSummary(parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if got := w.explain().Summary; !strings.Contains(got, part) {
			w.fail("the summary is %q, which lacks %q", got, part)
		}
	}
}

func (w *world) explain() *structs.Explanation {
	return Explain(w.store.Snapshot(), volumeKey("db"), w.conditions())
}

func (w *world) volume() *structs.Volume { return w.store.Snapshot().Volume(volumeKey("db")) }

func (w *world) eventsOf(kind structs.EventKind) []structs.VolumeEvent {
	return slices.DeleteFunc(w.explain().History.Events.All(), func(e structs.VolumeEvent) bool { return e.Kind != kind })
}

func (w *world) newLeader() {
	w.depose(500 * time.Millisecond)
	w.restoreFromSnapshot()
	w.pass(500 * time.Millisecond)
}

// lose cuts the node's power, and waits until it is down.
func (w *world) lose(node string) {
	w.node(node).powerOff()
	w.awaitDown(node)
}

func (w *world) awaitDown(node string) {
	w.passUntil(time.Minute, func() bool { return w.store.Snapshot().Node(structs.NodeID(node)).Status == structs.NodeDown })
}

func (w *world) wantRemedies(parts ...string) {
	w.t.Helper()
	var text string
	for _, step := range w.explain().Steps {
		text += fmt.Sprintln(step.Remedies)
	}
	for _, part := range parts {
		must.StrContains(w.t, text, part)
	}
}
