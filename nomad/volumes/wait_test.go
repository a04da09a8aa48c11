package volumes

import (
	"context"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func TestAWaitSeesNoStateAheadOfTheEntriesThatItWasToldOf(t *testing.T) {
	cluster := &unpublished{store: state.NewStore()}
	s := &Service{cluster: cluster}
	f := s.watchOutcome(structs.VolumeKey{})
	defer f.stop()
	results, err := cluster.store.ApplyAll([]state.Entry{
		{Index: 1, Command: &state.PutNamespace{Namespace: structs.Namespace{Name: "a"}}},
		{Index: 2, Command: &state.PutNamespace{Namespace: structs.Namespace{Name: "b"}}},
	})
	must.NoError(t, err)
	for i, result := range results {
		cluster.notify(result.Changes)
		_, checked, err := f.check(1, func(*state.Snapshot) (bool, error) { return true, nil })
		must.NoError(t, err)
		must.Eq(t, i == len(results)-1, checked)
	}
}

// unpublished leaves it to the test to tell its subscriber of entries.
type unpublished struct {
	leader.Cluster
	store  *state.Store
	notify func(*state.Changes)
}

func (u *unpublished) Snapshot() *state.Snapshot { return u.store.Snapshot() }

func (u *unpublished) Subscribe(notify func(*state.Changes)) func() {
	u.notify = notify
	return func() {}
}

func (u *unpublished) WhileLeading(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithCancel(ctx)
}
