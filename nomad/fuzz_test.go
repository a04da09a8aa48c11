package nomad

import (
	"bytes"
	"io"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/nomad/archive"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func smallSnapshot(f *testing.F) []byte {
	store := state.NewStore()
	_, err := store.Apply(1, time.Unix(1, 0), &state.RegisterNode{
		Node: "n", Plugins: []*structs.PluginInstance{{Plugin: "p", Role: structs.PluginController, Healthy: true}},
	})
	must.NoError(f, err)
	var content bytes.Buffer
	must.NoError(f, newFSM(nil, nil).key.SealStream(&content, store.Snapshot().Persist))
	return content.Bytes()
}

// FuzzSnapshot checks that any bytes are refused and change nothing, or give a state that can be stored again.
func FuzzSnapshot(f *testing.F) {
	whole := smallSnapshot(f)
	f.Add(whole)
	f.Add(whole[:len(whole)/2])
	f.Fuzz(func(t *testing.T, data []byte) {
		store := state.NewStore()
		if err := restoreInto(store, nil, bytes.NewReader(data)); err != nil {
			must.Zero(t, store.Snapshot().Index())
		}
		must.NoError(t, store.Snapshot().Persist(io.Discard))
	})
}

// FuzzBackup checks that whatever passes for a backup holds exactly what was saved.
func FuzzBackup(f *testing.F) {
	saved := smallSnapshot(f)
	whole, err := archive.Pack(archive.Info{Format: state.Format}, saved)
	must.NoError(f, err)
	f.Add(whole)
	f.Fuzz(func(t *testing.T, data []byte) {
		var content bytes.Buffer
		if _, err := archive.Unpack(bytes.NewReader(data), &content); err != nil {
			must.Eq(t, errs.Invalid, errs.ClassOf(err))
		} else {
			must.Eq(t, saved, content.Bytes())
		}
	})
}
