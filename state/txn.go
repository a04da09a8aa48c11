package state

import (
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/workload"
)

// txn is one command in progress. Its queries see its own writes.
type txn struct {
	Snapshot
	now     time.Time
	header  meta
	changes *Changes
	// undo takes back each write, should the command be refused.
	undo []func()
	// tooNew is true if the command has broken off to keep within the cluster's format.
	tooNew bool

	// What settle has to look at again.
	admissible queue[structs.VolumeKey]
	unsettled  queue[place]
	plugins    queue[structs.PluginID]
	classes    queue[string]
}

// place is a volume on a node.
type place struct {
	volume structs.VolumeKey
	node   structs.NodeID
}

// settle draws the consequences of a command's writes, so that no command has to remember them.
func (tx *txn) settle() {
	tx.admissible.drain(tx.admitWaiters)
	tx.unsettled.drain(tx.settlePlace)
	tx.plugins.drain(tx.settlePlugin)
	tx.classes.drain(tx.settleClass)
	tx.settleBackups()
}

// queue is a set that keeps its order, which a map would not keep alike on every server.
type queue[T comparable] struct {
	items  []T
	queued map[T]bool
}

func (q *queue[T]) add(item T) {
	if q.queued[item] {
		return
	}
	if q.queued == nil {
		q.queued = map[T]bool{}
	}
	q.queued[item] = true
	q.items = append(q.items, item)
}

// drain visits each item once, including those that the visits add.
func (q *queue[T]) drain(visit func(T)) {
	for i := 0; i < len(q.items); i++ {
		visit(q.items[i])
	}
}

// Change is one write. Before is nil for a new row, and After for a removed one.
type Change[T any] struct{ Before, After *T }

// Row returns the row as it is now or, if it was removed, as it was.
func (c Change[T]) Row() *T {
	if c.After != nil {
		return c.After
	}
	return c.Before
}

// Changes are the writes of one entry, in order. A row written twice is listed twice.
type Changes struct {
	Index uint64
	At    time.Time

	Volumes     []Change[structs.Volume]
	Claims      []Change[structs.Claim]
	Attachments []Change[structs.Attachment]
	Snapshots   []Change[structs.Snapshot]
	Classes     []Change[structs.VolumeClass]
	Nodes       []Change[structs.Node]
	Instances   []Change[structs.PluginInstance]
	Plugins     []Change[structs.Plugin]
	Jobs        []Change[workload.Job]
	Allocs      []Change[workload.Allocation]
	Evals       []Change[workload.Evaluation]
	Namespaces  []Change[structs.Namespace]
	Policies    []Change[acl.Policy]
	Tokens      []Change[acl.Token]

	Deployments []Change[workload.Deployment]

	Variables []Change[structs.Variable]
	Services  []Change[structs.Service]

	Repositories []Change[structs.Repository]
	Copiers      []Change[structs.Copier]
	Replacements []Change[structs.Replacement]

	Backups         []Change[structs.Backup]
	BackupSchedules []Change[structs.BackupSchedule]
	StateBackups    []Change[structs.StateBackups]

	// Events are the lines added to volumes' histories, without the repeats that were folded.
	Events []Event
	// Sealing is true if the entry changed how secrets are sealed, and so perhaps which are lost.
	Sealing bool
	// Outcome is set if the entry ended a plugin call.
	Outcome *Outcome
}

// Event is a line of a volume's history, with its volume.
type Event struct {
	Volume structs.VolumeKey
	Plugin structs.PluginID
	Event  structs.VolumeEvent
}

// Outcome is the end of a plugin call. Failure is nil on success.
type Outcome struct {
	Volume   structs.VolumeKey
	Step     structs.Step
	Node     structs.NodeID
	Snapshot structs.SnapshotKey
	Failure  *structs.Failure
}
