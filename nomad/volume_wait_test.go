package nomad

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func TestAWaitSeesNoStateAheadOfTheEntriesThatItWasToldOf(t *testing.T) {
	s := &Server{fsm: newFSM(nil, nil)}
	f := s.follow(structs.VolumeKey{})
	defer f.stop()
	results, err := s.State().ApplyAll([]state.Entry{
		{Index: 1, Command: &state.PutNamespace{Namespace: structs.Namespace{Name: "a"}}},
		{Index: 2, Command: &state.PutNamespace{Namespace: structs.Namespace{Name: "b"}}},
	})
	must.NoError(t, err)
	for i, result := range results {
		s.fsm.publish(result.Changes)
		_, judged, err := f.judge(1, func(*state.Snapshot) (bool, error) { return true, nil })
		must.NoError(t, err)
		must.Eq(t, i == len(results)-1, judged)
	}
}
