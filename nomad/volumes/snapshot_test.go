package volumes

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestWhenASnapshotsCallerHearsOfAFailure(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	blip, never := errs.Errorf(errs.Final, "blip"), time.Time{}
	failingFor := func(d time.Duration) *structs.Snapshot {
		return &structs.Snapshot{Phase: structs.SnapshotCreating, Progress: structs.Progress{Failure: &structs.Failure{Since: now.Add(-d)}}}
	}
	must.NoError(t, snapshotFailure(failingFor(time.Second), blip, never, now))
	must.ErrorContains(t, snapshotFailure(failingFor(time.Minute), blip, never, now), "blip (it stays on record")
	must.ErrorIs(t, snapshotFailure(nil, blip, never, now), blip)

	cutAgo := func(d time.Duration) *structs.Snapshot {
		return &structs.Snapshot{Phase: structs.SnapshotReady, Progress: structs.Progress{Since: now}, Provider: structs.ProviderSnapshot{CreatedAt: now.Add(-d)}}
	}
	restored := now.Add(-time.Hour)
	must.ErrorContains(t, snapshotFailure(cutAgo(2*time.Hour), nil, restored, now), "the restored backup did not know of")
	must.NoError(t, snapshotFailure(cutAgo(time.Minute), nil, restored, now))
	must.NoError(t, snapshotFailure(cutAgo(2*time.Hour), nil, never, now))
}
