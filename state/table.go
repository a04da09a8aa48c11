package state

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// tableID names a table in a Raft snapshot. The values are stored, and give the order of the tables there.
type tableID uint8

const (
	endOfSnapshot tableID = iota
	metaTable
	namespaceTable
	nodeTable
	pluginTable
	instanceTable
	classTable
	volumeTable
	historyTable
	intentTable
	snapshotTable
	claimTable
	attachmentTable
	jobTable
	jobVersionTable // only in Raft snapshots: the versions that allocations run
	allocTable
	evalTable
	policyTable
	tokenTable
	formerDiskTable
	joinTokenTable
	revocationTable
	provenanceTable
	pluginOwnerTable
	repositoryTable
	copierTable
	replacementTable
	backupTable
	backupScheduleTable

	maxTables = 32
)

// anyTable is what the store and Raft snapshots need of a table, whatever its rows.
type anyTable interface {
	tableID() tableID
	numberIndexes(first indexID) (next indexID)
	size(s *Snapshot) int
	persist(s *Snapshot, enc *codec.Encoder) error
	restore(in *restorer) error
	visitSecrets(s *Snapshot, visit func(values []string))
	replaceSecrets(tx *txn, replace func(string) string)
}

func tables() []anyTable {
	return []anyTable{
		metas, namespaces, nodes, plugins, instances, classes, volumes, histories, intents,
		snapshots, claims, attachments, jobs, allocs, evals, policies, tokens, formerDisks,
		joinTokens, revocations,
		provenances, pluginOwners,
		repositories, copiers,
		replacements,
		backups, backupSchedules,
	}
}

// A table is rows of one type, and the indexes that find them.
type table[T any] struct {
	id   tableID
	name string
	// since is the first format that has the table, or zero for all.
	since        int
	key          index[T]
	indexes      map[string]index[T]
	multiIndexes map[string]multiIndex[T]
	// notes holds, for some indexes, what their keys end in. A list can judge that without reading the row.
	notes map[string]func(*T) string
	// share, if set, lets a new row use another's memory for what is equal in both.
	share func(row, other *T)
	// stamp, if set, writes the entry's index and time into a row. old is nil if it is new.
	stamp func(row, old *T, c *Changes)
	// groupOf, if set, names the group that a row is counted in.
	groupOf func(*T) (first, second string)
	// log, if set, returns the list that the table's changes are added to.
	log func(*Changes) *[]Change[T]

	primary     indexID
	secondaries []secondary[T]
}

// secondary has either one or many.
type secondary[T any] struct {
	id   indexID
	name string
	one  index[T]
	many multiIndex[T]
	note func(*T) string
}

var indexCount indexID

func init() {
	for _, t := range append(tables(), counters) {
		indexCount = t.numberIndexes(indexCount)
	}
}

func (t *table[T]) numberIndexes(first indexID) (next indexID) {
	t.primary, next = first, first+1
	for _, name := range append(slices.Sorted(maps.Keys(t.indexes)), slices.Sorted(maps.Keys(t.multiIndexes))...) {
		t.secondaries = append(t.secondaries, secondary[T]{next, name, t.indexes[name], t.multiIndexes[name], t.notes[name]})
		next++
	}
	return next
}

func (t *table[T]) indexID(name string) indexID {
	if name == primary {
		return t.primary
	}
	for i := range t.secondaries {
		if t.secondaries[i].name == name {
			return t.secondaries[i].id
		}
	}
	panic("table " + t.name + " has no index " + name)
}

func (t *table[T]) tableID() tableID { return t.id }

func (t *table[T]) size(s *Snapshot) int { return s.version.trees[t.primary].rows.Len() }

// get returns the row with the primary key, or nil.
func (t *table[T]) get(s *Snapshot, k key) *T {
	row := t.lookUp(s.version, k)
	if s.reads != nil {
		s.note(t.id, t.primary, string(k))
	}
	if row != nil {
		s.spend(Cost{Rows: 1, Keys: 1})
	}
	return row
}

// lookUp is a get that no Watch hears of.
func (t *table[T]) lookUp(v *version, k key) *T {
	found, _ := v.trees[t.primary].rows.Get(string(k))
	row, _ := found.(*T)
	return row
}

// first returns the first row under the key in a secondary index, or nil.
func (t *table[T]) first(s *Snapshot, index string, k key) (row *T) {
	t.visit(s, index, k, func(found *T) bool { row = found; return false })
	return row
}

// list returns the rows under the prefix. In a transaction it does not see writes made after it began.
func (t *table[T]) list(s *Snapshot, index string, prefix key) iter.Seq[*T] {
	return func(yield func(*T) bool) { t.visit(s, index, prefix, yield) }
}

func (t *table[T]) visit(s *Snapshot, index string, k key, yield func(*T) bool) {
	id, prefix := t.indexID(index), string(k)
	s.note(t.id, id, prefix)
	walked := s.version.trees[id]
	if s.isWriting(walked) {
		walked.walkers++
		defer func() { walked.walkers-- }()
	}
	walked.rows.Ascend(prefix, func(key string, row any) bool {
		if !strings.HasPrefix(key, prefix) {
			return false
		}
		s.spend(Cost{Rows: 1, Keys: 1})
		return yield(row.(*T))
	})
}

func (t *table[T]) all(s *Snapshot) iter.Seq[*T] { return t.list(s, primary, key{}) }

func filter[T any](rows iter.Seq[T], keep func(T) bool) iter.Seq[T] {
	return func(yield func(T) bool) {
		for row := range rows {
			if keep(row) && !yield(row) {
				return
			}
		}
	}
}

func firstOf[T any](rows iter.Seq[*T]) *T {
	for row := range rows {
		return row
	}
	return nil
}
