package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func (w *world) sealAndLose() {
	w.upgrade()
	w.useKey(worldKeys[0])
	w.loseKeys()
}

// wantHeld checks that nothing is tried, however long the secrets stay lost.
func (w *world) wantHeld(what string, remedies ...string) {
	w.t.Helper()
	w.pass(5 * time.Second)
	w.wantCalls()
	w.wantSummary("waits for "+what, "key 1111111111111111")
	w.wantRemedies(append(remedies, "operator keys import")...)
	must.Nil(w.t, w.store.Snapshot().Intent(volumeKey("db")))
}

func TestAMoveWaitsForLostSecrets(t *testing.T) {
	for name, bringBack := range map[string]func(*world){
		"imported":    func(w *world) { w.useKey(worldKeys[1]) },
		"given again": func(w *world) { w.do(createOrder("db")) },
	} {
		t.Run(name, func(t *testing.T) {
			w := withWriter(t)
			w.sealAndLose()
			w.run(writer("b"))
			w.wantHeld(`secret "key"`, "volume create FILE")
			bringBack(w)
			w.pass(2 * time.Second)
			w.wantRunning("app", "b")
		})
	}
}

func TestAnAttachGoesOnWithTheFlagsOfAJobThatIsRunAgain(t *testing.T) {
	flagged := func() *workload.Job {
		job := writer("a")
		job.Groups[0].Volumes[0].MountOptions.Flags = structs.MountFlags{"pass=word"}
		return job
	}
	w := withVolume(t)
	w.run(flagged())
	w.sealAndLose()
	w.do(createOrder("db"))
	w.provider.calls = nil
	w.restore(w.persist(w.store))
	w.wantHeld("the mount flags", "job run FILE")
	w.wantRunning("app", "a")

	w.run(flagged())
	w.pass(2 * time.Second)
	w.wantSummary("In use")
	w.wantRunning("app", "a")
}

func TestACreateThatMayHaveSucceededTakesItsLostFlagsAgain(t *testing.T) {
	flags := structs.MountOptions{Flags: structs.MountFlags{"pass=word"}}
	for remedy, ofClass := range map[string]bool{"volume create FILE": false, "volume class apply FILE": true} {
		t.Run(remedy, func(t *testing.T) {
			w := newWorld(t, 1)
			give := func() {
				class, order := classOrder("fast", "200"), createOrder("db")
				if order.Order.Spec.Class = "fast"; ofClass {
					class.Class.Settings.MountOptions, order.Order.Spec.Settings.Secrets = flags, nil
				} else {
					order.Order.Spec.Settings.MountOptions = flags
				}
				must.NoError(t, w.commit(class))
				must.NoError(t, w.commit(order))
			}
			give()
			w.sealAndLose()
			w.restore(w.persist(w.store))
			w.do(&state.ConfirmVolume{Volume: volumeKey("db")})
			w.wantHeld(`secret "key" and the mount flags`, remedy)
			give()
			w.pass(moment)
			w.wantCalls("create db")
		})
	}
}

func TestADeletionTakesLostSecretsWithItsRequest(t *testing.T) {
	w := withVolume(t)
	w.sealAndLose()
	w.do(&state.DeleteVolume{Volume: volumeKey("db"), Deferred: true})
	w.wantHeld(`secret "key"`, "volume delete -secret")
	w.do(&state.DeleteVolume{Volume: volumeKey("db"), Secrets: secrets})
	must.Nil(t, w.volume())
}
