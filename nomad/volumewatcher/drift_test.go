package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func TestALongListIsComparedLessOften(t *testing.T) {
	settings := structs.DefaultStorageSettings().Defaults
	for listed, want := range map[int]time.Duration{0: time.Minute, 10_000: time.Minute, 100_000: 10 * time.Minute} {
		must.Eq(t, want, driftPause(settings, listed))
	}
	settings.DriftMaxDisks = 0
	must.Eq(t, time.Minute, driftPause(settings, 100_000))
}

func TestADeregisteredDiskIsNotedAsMissingOnlyWhileListsLackIt(t *testing.T) {
	w := withVolume(t, func(w *world) {
		w.outOfBand, w.provider.controller.ListVolumes, w.provider.controller.ListPublishedNodes = true, true, true
	})
	d := w.provider.named("db")
	missing := func() bool {
		w.pass(2 * time.Minute)
		return !w.store.Snapshot().Provenances(plugin, structs.ObjectDisk, d.id)[0].MissingSince.IsZero()
	}
	w.do(&state.DeregisterVolume{Volume: volumeKey("db")})
	must.False(t, missing())
	delete(w.provider.disks, d.id)
	must.True(t, missing())
	w.provider.disks[d.id] = d
	must.False(t, missing())
}
