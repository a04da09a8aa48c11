package nodes

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/internal/notify"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

const (
	// maxSyncWait ends a wait that nothing else would, such as one whose node has moved on.
	maxSyncWait = 5 * time.Minute
	// displacedWait keeps two agents that share an identity from displacing each other without pause.
	displacedWait = 20 * time.Millisecond
)

// syncs remembers what each node was last sent, and wakes its open call.
type syncs struct {
	mu    sync.Mutex
	nodes map[structs.NodeID]*syncCall
}

// syncCall belongs to the call of a node that arrived last. That may be a late one from
// a session that the node has left, so the call that it displaces ends, and is made again.
type syncCall struct {
	woken, displaced chan struct{}
	// These are guarded by the lock of syncs.
	cursor string
	sent   *assignment
}

func newSyncs() *syncs { return &syncs{nodes: map[structs.NodeID]*syncCall{}} }

// open returns a new syncCall, and what the node has been sent up to the cursor, or nil if that is unknown.
func (fs *syncs) open(id structs.NodeID, cursor string) (*syncCall, *assignment) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := &syncCall{woken: make(chan struct{}, 1), displaced: make(chan struct{})}
	if old := fs.nodes[id]; old != nil {
		close(old.displaced)
		if old.cursor == cursor {
			f.cursor, f.sent = old.cursor, old.sent
		}
	}
	fs.nodes[id] = f
	return f, f.sent
}

func (fs *syncs) advance(f *syncCall, sent *assignment) (cursor string) {
	cursor = rand.Text()
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f.cursor, f.sent = cursor, sent
	return cursor
}

// wake runs for every entry, so its cost is that of the entry.
func (fs *syncs) wake(snap *state.Snapshot, changes *state.Changes) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	wake := func(id structs.NodeID) {
		if f := fs.nodes[id]; f != nil {
			notify.One(f.woken)
		}
	}
	if changes.Sealing {
		for id := range fs.nodes {
			wake(id)
		}
	}
	for _, c := range changes.Allocs {
		wake(c.Row().Node)
	}
	for _, c := range changes.Claims {
		wake(c.Row().Node)
	}
	for _, c := range changes.Attachments {
		wake(c.Row().Node)
	}
	for _, c := range changes.Volumes {
		for attachment := range snap.Attachments(c.Row().Key()) {
			wake(attachment.Node)
		}
	}
	for _, c := range changes.Nodes {
		wakeWitnesses(snap, c, wake)
		// The node may be back by the time that its call looks, so the call has to end either way.
		if f := fs.nodes[c.Row().ID]; f != nil && (c.After == nil || isAwaited(snap, c)) {
			close(f.displaced)
			delete(fs.nodes, c.Before.ID)
		}
	}
}

// wakeWitnesses wakes the nodes whose orders as holders or witnesses the change may alter.
func wakeWitnesses(snap *state.Snapshot, c state.Change[structs.Node], wake func(structs.NodeID)) {
	before, after := cmp.Or(c.Before, &structs.Node{}), cmp.Or(c.After, &structs.Node{})
	moved := before.Info.Peer != after.Info.Peer
	if moved || before.Witnesses != after.Witnesses || before.Absence != after.Absence {
		for _, id := range slices.Concat(before.Witnesses.Members(), after.Witnesses.Members(), []structs.NodeID{c.Row().ID}) {
			wake(id)
		}
	}
	if moved {
		for holder := range snap.NodesWitnessedBy(c.Row().ID) {
			wake(holder.ID)
		}
	}
}

// isAwaited reports whether the node has come back to unknown allocations. It is then sent
// all its work afresh, upon which a node of any release reports on what differs.
func isAwaited(snap *state.Snapshot, c state.Change[structs.Node]) bool {
	return c.Before != nil && c.Before.Status == structs.NodeDown && c.After.Status == structs.NodeReady && snap.HasUnknownAllocs(c.After.ID)
}

func noChanges(r *wire.SyncRequest) *wire.SyncReply { return &wire.SyncReply{Cursor: r.Cursor} }

func (t *tracker) sync(ctx context.Context, r *wire.SyncRequest) (*wire.SyncReply, error) {
	if _, err := t.authenticate(r.Identity); err != nil {
		return nil, err
	}
	f, sent := t.syncs.open(r.Identity.Node, r.Cursor)
	if sent == nil {
		// The node may have heard from a later leader, and must not be taken back in time.
		if err := t.Verify(ctx); err != nil {
			return nil, err
		}
	}
	giveUp := time.NewTimer(maxSyncWait)
	defer giveUp.Stop()
	for displaced := f.displaced; ; {
		snap := t.Snapshot()
		if node := snap.Node(r.Identity.Node); node == nil || !node.RunBy(r.Identity.Run) || !t.Current() {
			return noChanges(r), nil
		}
		now := assignmentOf(snap, r.Identity.Node)
		if reply := now.since(sent); reply != nil {
			if err := t.openOrders(reply.Claims); err != nil {
				return nil, err
			}
			reply.Cursor = t.syncs.advance(f, now)
			return reply, nil
		}
		select {
		case <-f.woken:
		case <-displaced:
			displaced = nil
			giveUp.Reset(displacedWait)
		case <-giveUp.C:
			return noChanges(r), nil
		case <-ctx.Done():
			return noChanges(r), nil
		}
	}
}
