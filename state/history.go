package state

import (
	"time"

	"github.com/pannier-io/pannier/structs"
)

var histories = &table[structs.History]{
	id: historyTable, name: "histories",
	key:     func(h *structs.History) key { return volumeKey(h.Volume) },
	part:    func(r *volumeRow) **structs.History { return &r.history },
	groupOf: func(h *structs.History) (string, string) { return h.Volume.Namespace, string(useIn(h)) },
}

// Use says whether a volume has a claim, waiting ones too.
type Use string

// The uses are short, as each volume has one in a key.
const (
	Claimed   Use = "c"
	Unclaimed Use = "u"
)

func useIn(h *structs.History) Use {
	if h.Claimed() {
		return Claimed
	}
	return Unclaimed
}

// History returns a volume's recent events, and since when it is unused.
func (s *Snapshot) History(k structs.VolumeKey) *structs.History {
	return histories.get(s, volumeKey(k))
}

// record adds an event to the history of a volume, if that still exists.
func (tx *txn) record(k structs.VolumeKey, event structs.VolumeEvent) {
	e := Event{Volume: k, Event: event}
	old := tx.History(e.Volume)
	if old == nil {
		return
	}
	e.Plugin, e.Event.At = tx.Volume(e.Volume).Plugin, tx.now
	next, added := old.With(e.Event)
	histories.put(tx, next)
	if added {
		tx.changes.Events = append(tx.changes.Events, e)
	}
}

func (tx *txn) recordClaim(c *structs.Claim, event structs.VolumeEvent) {
	event.Node, event.Alloc = c.Node, c.Alloc
	tx.record(c.Volume, event)
}

func failedEvent(step structs.Step, f *structs.Failure) structs.VolumeEvent {
	return structs.VolumeEvent{Kind: structs.EventFailed, Step: step, Count: f.Attempts, Detail: string(step) + ": " + f.Err.Message}
}

func (tx *txn) changeHistory(k structs.VolumeKey, change func(*structs.History)) {
	if old := tx.History(k); old != nil {
		next := *old
		change(&next)
		histories.put(tx, &next)
	}
}

func (tx *txn) setUnusedSince(k structs.VolumeKey, since time.Time) {
	if h := tx.History(k); h != nil && !h.UnusedSince.Equal(since) {
		tx.changeHistory(k, func(h *structs.History) { h.UnusedSince = since })
	}
}
