package structs

import (
	"encoding/binary"
	"slices"
	"time"
)

// EventLog is a volume's events, packed. Every idle volume keeps one, and as a plain
// list they would more than double its memory: see docs/performance.md.
//
// The bytes are stored. Each event is its kind, node, allocation, step and detail
// as texts, then as varints its count, its Took, and the nanoseconds since the event
// before it, or since 1970. A text starts with a varint: zero if it is empty,
// n if n bytes follow, and -n if it repeats the nth text that was spelled out.
//
// This layout is that of formats 1 and 2, and the snapshot that holds a log names its format.
// Another layout needs a new format, and can start with a zero byte, as no event's kind is empty.
type EventLog []byte

// spareEvents is how many old events a log may hold unseen, so that few additions have to repack it.
const spareEvents = 6

// All returns the last 50 events, oldest first.
func (l EventLog) All() []VolumeEvent {
	events, _ := l.unpack(nil, nil)
	return lastEvents(events)
}

func lastEvents(events []VolumeEvent) []VolumeEvent { return events[max(0, len(events)-maxEvents):] }

// packing is where a log has got to.
type packing struct {
	texts []string
	at    int64
}

func packEvents(events []VolumeEvent) EventLog {
	p, log := packing{texts: make([]string, 0, usualTexts)}, make(EventLog, 0, 2048)
	for _, event := range events {
		log, p = p.add(log, event)
	}
	return slices.Clone(log)
}

// usualTexts is room for the distinct texts of most logs.
const usualTexts = 48

func (p packing) add(log EventLog, e VolumeEvent) (EventLog, packing) {
	for _, text := range [...]string{string(e.Kind), string(e.Node), string(e.Alloc), string(e.Step), e.Detail} {
		if text == "" {
			log = append(log, 0)
		} else if known := slices.Index(p.texts, text); known >= 0 {
			log = binary.AppendVarint(log, -int64(known+1))
		} else {
			log, p.texts = append(binary.AppendVarint(log, int64(len(text))), text...), append(p.texts, text)
		}
	}
	at := e.At.UnixNano()
	for _, number := range [...]int64{int64(e.Count), int64(e.Took), at - p.at} {
		log = binary.AppendVarint(log, number)
	}
	p.at = at
	return log, p
}

// unpack appends to the buffers, which may be nil. A damaged log ends at the damage.
func (l EventLog) unpack(events []VolumeEvent, texts []string) ([]VolumeEvent, packing) {
	p, whole, next, damaged := packing{texts: texts}, string(l), 0, false
	number := func() int64 {
		n, size := binary.Varint(l[next:])
		next, damaged = next+max(size, 0), damaged || size <= 0
		return n
	}
	for next < len(l) {
		var fields [5]string
		for i := range fields {
			switch n := number(); {
			case n < -int64(len(p.texts)) || n > int64(len(l)-next):
				damaged = true
			case n < 0:
				fields[i] = p.texts[-n-1]
			case n > 0:
				fields[i] = whole[next : next+int(n)]
				next, p.texts = next+int(n), append(p.texts, fields[i])
			}
		}
		count, took, since := number(), number(), number()
		if damaged {
			break
		}
		p.at += since
		events = append(events, VolumeEvent{
			Kind: EventKind(fields[0]), Node: NodeID(fields[1]), Alloc: AllocID(fields[2]), Step: Step(fields[3]), Detail: fields[4],
			Count: int(count), Took: time.Duration(took), At: time.Unix(0, p.at).UTC(),
		})
	}
	return events, p
}
