package eventapi

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
)

func TestASlowStreamIsCutOffRatherThanSkipped(t *testing.T) {
	f := NewFeed(2)
	_, slow, cancel := f.subscribe(0)
	defer cancel()
	for index := range uint64(maxBacklog + 2) {
		f.Publish(&state.Changes{Index: index})
	}
	var next uint64
	for changes := range slow {
		must.Eq(t, next, changes.Index)
		next++
	}
	must.Eq(t, maxBacklog, next)

	past, resumed, cancel := f.subscribe(1)
	defer cancel()
	must.Eq(t, []*state.Changes{{Index: maxBacklog}, {Index: maxBacklog + 1}}, past)
	f.Publish(nil)
	_, open := <-resumed
	must.False(t, open)
}
