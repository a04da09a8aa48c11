package workload

import "github.com/hashicorp/go-msgpack/v2/codec"

// TaskStates are an allocation's, by the task's name.
type TaskStates map[string]TaskState

// CodecEncodeSelf writes a plain map.
func (s *TaskStates) CodecEncodeSelf(encoder *codec.Encoder) {
	encoder.MustEncode(map[string]TaskState(*s))
}

// CodecDecodeSelf goes by way of pointers. The codec reads all of a map's structs
// into one variable, so each task's events would overwrite those of the last.
func (s *TaskStates) CodecDecodeSelf(decoder *codec.Decoder) {
	var states map[string]*TaskState
	decoder.MustDecode(&states)
	*s = make(TaskStates, len(states))
	for name, state := range states {
		if state != nil {
			(*s)[name] = *state
		}
	}
}
