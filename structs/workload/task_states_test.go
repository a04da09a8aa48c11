package workload

import (
	"testing"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/shoenig/test/must"
)

func TestEachTaskKeepsItsOwnEventsWhenDecoded(t *testing.T) {
	for _, tasks := range []TaskStates{nil, {
		"main":    {Events: []TaskEvent{{Message: "main ran"}}},
		"sidecar": {Events: []TaskEvent{{Message: "sidecar ran"}}},
	}} {
		var encoded []byte
		var decoded AllocUpdate
		handle := &codec.MsgpackHandle{WriteExt: true}
		must.NoError(t, codec.NewEncoderBytes(&encoded, handle).Encode(AllocUpdate{Tasks: tasks}))
		must.NoError(t, codec.NewDecoderBytes(encoded, handle).Decode(&decoded))
		must.Eq(t, tasks, decoded.Tasks)
	}
}
