package state

import "github.com/pannier-io/pannier/structs"

// A volumeRow holds the rows that the tables of volumes and of histories have under one key. To
// memdb a key costs 400 bytes, which is nearly half as much as both rows. Either may be nil within a command.
type volumeRow struct {
	volume  *structs.Volume
	history *structs.History
}

var volumeRows = &table[volumeRow]{
	id: volumeTable, name: "volumes",
	key: func(r *volumeRow) key {
		if r.volume == nil {
			return volumeKey(r.history.Volume)
		}
		return volumeKey(r.volume.Key())
	},
	indexes: map[string]index[volumeRow]{}, multiIndexes: map[string]multiIndex[volumeRow]{},
}

// The indexes are those of the volumes.
func init() {
	for name, keyOf := range volumes.indexes {
		volumeRows.indexes[name] = when(func(r *volumeRow) bool { return r.volume != nil }, func(r *volumeRow) key { return keyOf(r.volume) })
	}
	for name, keysOf := range volumes.multiIndexes {
		volumeRows.multiIndexes[name] = func(r *volumeRow) []key {
			if r.volume == nil {
				return nil
			}
			return keysOf(r.volume)
		}
	}
}

// storePart is store for a table that is a part of the volumes' rows.
func (t *table[T]) storePart(s *Snapshot, k key, row *T) {
	var before volumeRow
	if old := volumeRows.lookUp(s, k); old != nil {
		before = *old
	}
	after := new(before)
	*t.part(after) = row
	if *after == (volumeRow{}) {
		volumeRows.store(s, k, nil)
	} else {
		volumeRows.store(s, k, after)
	}
	byPlugin.move(s, before.pluginKey(), after.pluginKey())
	if before.volume != after.volume {
		byExternalID.move(s, before.externalKey(), after.externalKey())
	}
}

const (
	// byPlugin has each volume under its plugin and its use. After its own key come the texts that a search matches, and since when it is unused.
	byPlugin keySet = "plugin"
	// byExternalID has the volumes whose disk is known, under their plugin and the provider's ID.
	byExternalID keySet = "external"
)

func (r *volumeRow) pluginKey() string {
	v, h := r.volume, r.history
	if v == nil || h == nil {
		return ""
	}
	return string(keyOf(string(v.Plugin), string(useIn(h)), v.Spec.Namespace, v.Spec.ID).then(searchTexts(v)).at(h.UnusedSince))
}

func (r *volumeRow) externalKey() string {
	v := r.volume
	if v == nil || v.ExternalID == "" {
		return ""
	}
	return string(keyOf(string(v.Plugin), v.ExternalID, v.Spec.Namespace, v.Spec.ID))
}
