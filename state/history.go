package state

import (
	"iter"
	"time"

	"github.com/pannier-io/pannier/structs"
)

var histories = &table[structs.History]{
	id: historyTable, name: "histories",
	key: func(h *structs.History) key { return volumeKey(h.Volume) },
	groupOf: func(h *structs.History) (string, string) {
		if h.Claimed() {
			return h.Volume.Namespace, groupClaimed
		}
		return h.Volume.Namespace, ""
	},
}

const groupClaimed = "claimed"

// VolumesByUse lists the volumes that have a claim, or those that have none, by namespace and ID.
func (s *Snapshot) VolumesByUse(claimed bool, p Page) iter.Seq[*structs.Volume] {
	return func(yield func(*structs.Volume) bool) {
		// The two tables have the same keys, and a walk costs far less than a lookup for each.
		nextHistory, stop := iter.Pull(histories.byName(s, primary, key{}, p))
		defer stop()
		for v := range s.Volumes(p) {
			if h, _ := nextHistory(); h.Claimed() == claimed && !yield(v) {
				return
			}
		}
	}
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
