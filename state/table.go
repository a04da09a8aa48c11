package state

import (
	"bytes"
	"iter"
	"reflect"

	"github.com/hashicorp/go-memdb"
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

	maxTables = 32
)

// anyTable is what the schema and Raft snapshots need of a table, whatever its rows.
type anyTable interface {
	tableID() tableID
	schema() *memdb.TableSchema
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
	}
}

// table gives memdb's untyped tables a type.
type table[T any] struct {
	id   tableID
	name string
	// since is the first format that has the table, or zero for all.
	since        int
	key          index[T]
	indexes      map[string]index[T]
	multiIndexes map[string]multiIndex[T]
	// stamp, if set, writes the entry's index and time into a row. old is nil if it is new.
	stamp func(row, old *T, c *Changes)
	// groupOf, if set, names the group that a row is counted in.
	groupOf func(*T) (first, second string)
	// log, if set, returns the list that the table's changes are added to.
	log func(*Changes) *[]Change[T]
}

func (t *table[T]) tableID() tableID { return t.id }

func (t *table[T]) schema() *memdb.TableSchema {
	indexes := map[string]*memdb.IndexSchema{primary: {Name: primary, Unique: true, Indexer: t.key}}
	for name, indexer := range t.indexes {
		indexes[name] = &memdb.IndexSchema{Name: name, AllowMissing: true, Indexer: indexer}
	}
	for name, indexer := range t.multiIndexes {
		indexes[name] = &memdb.IndexSchema{Name: name, AllowMissing: true, Indexer: indexer}
	}
	return &memdb.TableSchema{Name: t.name, Indexes: indexes}
}

// get returns the row with the primary key, or nil.
func (t *table[T]) get(s *Snapshot, k key) *T {
	if d := t.draftIn(s); d != nil {
		return d.get(k)
	}
	return t.first(s, primary, k)
}

// first returns the first row under the key in a secondary index, or nil.
func (t *table[T]) first(s *Snapshot, index string, k key) (row *T) {
	if d := t.draftIn(s); d != nil {
		d.list(index, k, func(found *T) bool { row = found; return false })
		return row
	}
	changed, raw, err := s.tx.FirstWatch(t.name, index, k)
	s.note(query{table: t.id, name: t.name, index: index, key: k, one: true, changed: assertOK(changed, err)})
	found, _ := raw.(*T)
	return found
}

// list returns the rows under the prefix. In a transaction it does not see writes made after it began.
func (t *table[T]) list(s *Snapshot, index string, prefix key) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		if d := t.draftIn(s); d != nil {
			d.list(index, prefix, yield)
			return
		}
		rowsOf[T](t.seek(s, index, prefix))(yield)
	}
}

func (t *table[T]) seek(s *Snapshot, index string, prefix key) memdb.ResultIterator {
	rows := assertOK(s.tx.Get(t.name, index, prefix))
	s.note(query{table: t.id, name: t.name, index: index, key: prefix, changed: rows.WatchCh()})
	return rows
}

func (t *table[T]) all(s *Snapshot) iter.Seq[*T] { return t.list(s, primary, key{}) }

// page returns the rows under the prefix in the primary index, starting at from. Its cost does not depend on from.
func (t *table[T]) page(s *Snapshot, prefix, from key) iter.Seq[*T] {
	return t.pageOf(s, primary, key{}, prefix, from)
}

// pageOf is page among the rows that have the key group in an index.
func (t *table[T]) pageOf(s *Snapshot, index string, group, prefix, from key) iter.Seq[*T] {
	if bytes.Compare(from, prefix) <= 0 {
		return t.list(s, index, key(append(bytes.Clone(group), prefix...)))
	}
	return func(yield func(*T) bool) {
		if d := t.draftIn(s); d != nil {
			d.flush()
		}
		t.seek(s, index, append(bytes.Clone(group), prefix...))
		for row := range rowsOf[T](assertOK(s.tx.LowerBound(t.name, index, key(append(bytes.Clone(group), from...))))) {
			inGroup := index == primary || bytes.Equal(t.indexes[index](row), group)
			if !inGroup || !bytes.HasPrefix(t.key(row), prefix) || !yield(row) {
				return
			}
		}
	}
}

func (t *table[T]) insert(tx *memdb.Txn, row *T) { assertOK(row, tx.Insert(t.name, row)) }

// put writes a new row, which nothing else may hold yet. It reports false, and
// does nothing, if that is the stored row itself.
func (t *table[T]) put(tx *txn, row *T) bool {
	k := t.key(row)
	old := t.get(&tx.Snapshot, k)
	if old == row {
		return false
	}
	if t.stamp != nil {
		t.stamp(row, old, tx.changes)
	}
	t.change(tx, k, old, row)
	return true
}

func (t *table[T]) remove(tx *txn, row *T) {
	k := t.key(row)
	if old := t.get(&tx.Snapshot, k); old != nil {
		t.change(tx, k, old, nil)
	}
}

func (t *table[T]) change(tx *txn, k key, before, after *T) {
	tx.mustFit(t.since, reflect.ValueOf(after))
	d := t.draftIn(&tx.Snapshot)
	d.write(k, after)
	tx.undo = append(tx.undo, func() { d.write(k, before) })
	tx.header.Tables[t.id] = tx.changes.Index
	if t.log != nil {
		log := t.log(tx.changes)
		*log = append(*log, Change[T]{Before: before, After: after})
	}
}

// Page selects part of a list. The zero value selects all of it.
type Page struct {
	// Namespace is empty for all of them.
	Namespace string
	// Prefix narrows the IDs.
	Prefix string
	// FromNamespace and FromID name the first row. Lists keyed by ID alone ignore FromNamespace.
	FromNamespace, FromID string
}

// byName pages through a table keyed by namespace and ID.
func (t *table[T]) byName(s *Snapshot, index string, group key, p Page) iter.Seq[*T] {
	from := keyOf(p.FromNamespace).then(p.FromID)
	if p.Namespace != "" {
		return t.pageOf(s, index, group, keyOf(p.Namespace).then(p.Prefix), from)
	}
	return filter(t.pageOf(s, index, group, key{}, from), func(row *T) bool {
		_, id, _ := bytes.Cut(t.key(row), []byte{0})
		return bytes.HasPrefix(id, []byte(p.Prefix))
	})
}

// byID pages through a table keyed by ID alone. It ignores the page's namespace.
func (t *table[T]) byID(s *Snapshot, p Page) iter.Seq[*T] {
	return t.page(s, key(p.Prefix), key(p.FromID))
}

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
