package rpc

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// sample has the kinds of field that messages have.
type sample struct {
	Node  structs.Node
	Call  *structs.ControllerCall
	Claim []structs.ClaimReport
	Data  []byte
}

// FuzzFrame checks that any bytes give an error, or a value that can be sent on.
func FuzzFrame(f *testing.F) {
	whole, err := appendFrame(nil, frameValue, sample{
		Node:  structs.Node{ID: "n", Info: structs.NodeInfo{Meta: map[string]string{"k": "v"}}},
		Call:  &structs.ControllerCall{Attach: &structs.AttachRequest{ExternalID: "disk"}},
		Claim: []structs.ClaimReport{{Step: structs.StepNodePublish}}, Data: []byte("data"),
	})
	must.NoError(f, err)
	f.Add(whole)
	f.Add(whole[:len(whole)/2])
	f.Add([]byte{byte(frameValue), 0xff, 0xff, 0xff, 0xff})
	f.Add([]byte("\x00\x0a{\"To\":\"a\"}raft"))
	f.Fuzz(func(t *testing.T, data []byte) {
		// What follows a handshake is Raft's.
		if r := bytes.NewReader(data); readSized(r, new(RaftHeader)) == nil {
			must.Eq(t, len(data)-2-int(binary.BigEndian.Uint16(data)), r.Len())
		}
		if value, err := readValue[sample](bytes.NewReader(data), frameValue); err == nil {
			_, err = appendFrame(nil, frameValue, value)
			must.NoError(t, err)
		}
	})
}

func TestALengthThatIsNotThereAllocatesNothing(t *testing.T) {
	for name, rest := range map[string]string{
		"bytes":         "\xa4Data\xc6\x7f\xff\xff\xff",
		"list":          "\xa5Claim\xdd\x7f\xff\xff\xff",
		"unknown field": "\xa1X" + strings.Repeat("\x91", 1<<20),
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			f := frame{frameValue, []byte("\x81" + rest)}
			runtime.ReadMemStats(&before)
			_, err := decode[sample](f, frameValue)
			runtime.ReadMemStats(&after)
			must.Eq(t, errs.Invalid, errs.ClassOf(err))
			must.Less(t, 1<<20, after.TotalAlloc-before.TotalAlloc)
		})
	}
}
