package nomad

import (
	"bytes"
	"io"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/nomad/archive"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

var registerNode = &state.RegisterNode{
	Node: "n", Plugins: []*structs.PluginInstance{{Plugin: "p", Role: structs.PluginController, Healthy: true}},
}

func smallSnapshot(f *testing.F) []byte {
	store := state.NewStore()
	_, err := store.Apply(1, time.Unix(1, 0), registerNode)
	must.NoError(f, err)
	var content bytes.Buffer
	must.NoError(f, newFSM(nil, nil).key.SealStream(&content, store.Snapshot().Persist))
	return content.Bytes()
}

// FuzzStored gives any bytes to the readers of snapshots, backups and log entries.
func FuzzStored(f *testing.F) {
	saved := smallSnapshot(f)
	backup, err := archive.Pack(archive.Info{Format: state.Format}, saved)
	must.NoError(f, err)
	entry, err := newFSM(nil, nil).encode(time.Unix(1, 0), registerNode)
	must.NoError(f, err)
	for _, seed := range [][]byte{saved, saved[:len(saved)/2], backup, entry} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// A snapshot is refused and changes nothing, or gives a state that can be stored again.
		machine := newFSM(nil, nil)
		if err := restoreInto(machine.state, nil, bytes.NewReader(data)); err != nil {
			must.Zero(t, machine.state.Snapshot().Index())
		}
		must.NoError(t, machine.state.Snapshot().Persist(io.Discard))

		// Whatever passes for a backup holds exactly what was saved.
		var content bytes.Buffer
		if _, err := archive.Unpack(bytes.NewReader(data), &content); err != nil {
			must.Eq(t, errs.Invalid, errs.ClassOf(err))
		} else {
			must.Eq(t, saved, content.Bytes())
		}

		if now, cmd, err := machine.decode(&raft.Log{Data: data}); err == nil {
			_, err = state.Encode(state.Format, now, cmd)
			must.NoError(t, err)
		}
	})
}
