package state

import (
	"iter"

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
	replacementTable
	backupTable
	backupScheduleTable
	stateBackupTable
	variableTable
	serviceTable
	signingKeyTable
	launchTable
	pastJobTable
	deploymentTable
	roleTable
	nodePoolTable

	// firstTables is how many format 1 has room for.
	firstTables, maxTables = 32, 64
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
		replacements,
		backups, backupSchedules,
		stateBackups,
		variables, services, signingKeys,
		lastLaunches, pastJobs, deployments,
		roles, nodePools,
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
	// part, if set, says where in a volumeRow the table's rows are kept. It then has no table of its own in memdb, and only the volumes may have indexes.
	part func(*volumeRow) **T
	// share, if set, lets a new row use another's memory for what is equal in both.
	share func(row, other *T)
	// stamp, if set, writes the entry's index and time into a row. old is nil if it is new.
	stamp func(row, old *T, c *Changes)
	// groupOf, if set, names the group that a row is counted in.
	groupOf func(*T) (first, second string)
	// log, if set, returns the list that the table's changes are added to.
	log func(*Changes) *[]Change[T]
}

func (t *table[T]) tableID() tableID { return t.id }

func (t *table[T]) schema() *memdb.TableSchema {
	if t.part != nil {
		return volumeRows.schema()
	}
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
	row := t.lookUp(s, k)
	if row != nil {
		s.spend(Cost{Rows: 1})
	}
	return row
}

// lookUp is a get that is not counted.
func (t *table[T]) lookUp(s *Snapshot, k key) *T {
	if t.part != nil {
		s.noteTable(t.id)
		if whole := volumeRows.lookUp(s, k); whole != nil {
			return *t.part(whole)
		}
		return nil
	}
	if d := t.draftIn(s); d != nil {
		return d.get(k)
	}
	changed, raw, err := s.tx.FirstWatch(t.name, primary, k)
	s.note(query{table: t.id, name: t.name, index: primary, key: k, one: true, changed: assertOK(changed, err)})
	found, _ := raw.(*T)
	return found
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

func (t *table[T]) visit(s *Snapshot, index string, prefix key, yield func(*T) bool) {
	if t.part != nil {
		s.noteTable(t.id)
		volumeRows.visit(s, index, prefix, func(whole *volumeRow) bool { return *t.part(whole) == nil || yield(*t.part(whole)) })
		return
	}
	counted := func(row *T) bool {
		s.spend(Cost{Rows: 1})
		return yield(row)
	}
	if d := t.draftIn(s); d != nil {
		d.list(index, prefix, counted)
	} else {
		rowsOf[T](t.seek(s, index, prefix))(counted)
	}
}

func (t *table[T]) seek(s *Snapshot, index string, prefix key) memdb.ResultIterator {
	rows := assertOK(s.tx.Get(t.name, index, prefix))
	s.note(query{table: t.id, name: t.name, index: index, key: prefix, changed: rows.WatchCh()})
	return rows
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
