package wire

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// These keep a watch that is cut short again and again from spinning.
const minRewatchPause, maxRewatchPause = 50 * time.Millisecond, time.Second

// WatchKind names a kind of value that a node may watch by key. Package nomad/watches serves it.
type WatchKind[Value any] string

// WatchKey picks one value of a kind.
type WatchKey struct {
	Namespace, Name string
	// Alloc and Task say on whose behalf it is read, for a kind that not every node may read.
	Alloc structs.AllocID
	Task  string
}

// Version tells one state of a key from another. Restoring a backup can take an index
// back, or bring it round again, so it counts only within its epoch.
type Version struct {
	Epoch uint64
	// Index is the entry that last changed the value, or a sum of several such. It is zero if there is no value.
	Index uint64
}

// WatchRequest waits until a key's version differs from the one that the node has.
type WatchRequest struct {
	Identity Identity
	Kind     string
	Key      WatchKey
	// Last is nil if the node has none, and then there is no wait.
	Last *Version
}

// WatchReply holds nothing if the wait was cut short, as by a change of leader.
type WatchReply struct {
	Version *Version
	// Value is from rpc.Encode, and is empty if the key has none.
	Value []byte
}

// Watcher is a node's view of one key. It is not for concurrent use.
type Watcher[Value any] struct {
	kind    WatchKind[Value]
	servers rpc.Target
	node    Identity
	key     WatchKey
	// Last is the version that Next last returned, or nil.
	Last *Version
}

// Watch returns a watcher that has seen no value yet.
func (k WatchKind[Value]) Watch(servers rpc.Target, node Identity, key WatchKey) *Watcher[Value] {
	return &Watcher[Value]{kind: k, servers: servers, node: node, key: key}
}

// Next returns the key's value, or nil if it has none: at once the first time, and then when it has changed. The wait outlasts
// a change of leader and the loss of the servers. errs.Denied means that the key's task may not read it.
func (w *Watcher[Value]) Next(ctx context.Context) (*Value, error) {
	for pause := minRewatchPause; ctx.Err() == nil; {
		reply, err := Watch.Call(ctx, w.servers, &WatchRequest{Identity: w.node, Kind: string(w.kind), Key: w.key, Last: w.Last})
		switch class := errs.ClassOf(err); {
		case class == errs.Unavailable, class == errs.Uncertain, class == errs.NotFound: // the last until the node has registered
			pause = min(2*pause, maxRewatchPause)
		case err != nil:
			return nil, err
		case reply.Version != nil:
			return w.accept(reply)
		default:
			pause = minRewatchPause
		}
		select {
		case <-time.After(pause - rand.N(pause/4)):
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

func (w *Watcher[Value]) accept(reply *WatchReply) (value *Value, err error) {
	if len(reply.Value) > 0 {
		if value, err = rpc.Decode[Value](reply.Value); err != nil {
			return nil, err
		}
	}
	w.Last = reply.Version
	return value, nil
}
