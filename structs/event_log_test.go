package structs

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/shoenig/test/must"
)

func TestStoredEventLogStaysReadable(t *testing.T) {
	events := []VolumeEvent{
		{Kind: EventTaken, At: time.Unix(0, 5).UTC(), Count: 1, Node: "n", Alloc: "a"},
		{Kind: EventFailed, At: time.Unix(0, 3).UTC(), Count: 2, Node: "n", Step: "s", Detail: "é", Took: 64},
	}
	stored := EventLog("\x0ataken\x02n\x02a\x00\x00\x02\x00\x0a" + "\x0cfailed\x03\x00\x02s\x04é\x04\x80\x01\x03")
	must.Eq(t, events, stored.All())
	must.Eq(t, stored, packEvents(events))
}

// The packing names each field, so a new one would be dropped without a word.
func TestEveryFieldOfAnEventIsPacked(t *testing.T) {
	event := VolumeEvent{At: noon}
	for field, value := range reflect.ValueOf(&event).Elem().Fields() {
		switch {
		case value.Kind() == reflect.String:
			value.SetString(field.Name)
		case value.CanInt():
			value.SetInt(int64(field.Index[0]) + 1)
		}
		must.False(t, value.IsZero(), must.Sprintf("give %s a value here", field.Name))
	}
	must.Eq(t, []VolumeEvent{event}, packEvents([]VolumeEvent{event}).All())
}

func TestHistoryKeepsItsLastEventsWhole(t *testing.T) {
	random, h := rand.New(rand.NewPCG(1, 0)), &History{}
	var added []VolumeEvent
	for i := range 4 * maxEvents {
		event := VolumeEvent{
			Kind: EventAttached, At: noon.Add(time.Duration(random.Int64N(int64(time.Hour)))), Count: 1,
			Node: NodeID(fmt.Sprint(random.IntN(4))), Alloc: AllocID(fmt.Sprint(i)), Detail: fmt.Sprintf("%*s", random.IntN(200), ""),
			Took: time.Duration(random.Int64()),
		}
		before, seen := h, h.Events.All()
		h, _ = h.With(event)
		added = append(added, event)
		must.Eq(t, lastEvents(added), h.Events.All())
		must.Eq(t, seen, before.Events.All())
	}
}

func TestDamagedEventLogEndsAtTheDamage(t *testing.T) {
	events := []VolumeEvent{{Kind: EventTaken, At: noon, Node: "n"}, {Kind: EventFreed, At: noon, Node: "n"}}
	log, first := packEvents(events), len(packEvents(events[:1]))
	for end := first; end < len(log); end++ {
		must.Eq(t, events[:1], log[:end].All())
		for _, junk := range []string{"\x7f", "\x7e", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"} {
			must.Eq(t, events[0], append(log[:end:end], junk...).All()[0])
		}
	}
}
