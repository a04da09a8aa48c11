package wire

import (
	"context"
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
)

// rewatchPause keeps a watch that is cut short again and again from spinning.
const rewatchPause = 50 * time.Millisecond

// WatchKind names a kind of value that a node may watch by key. Package nomad/watches serves it.
type WatchKind[Value any] string

// WatchKey picks one value of a kind.
type WatchKey struct{ Namespace, Name string }

// Version tells one state of a key from another. Restoring a backup can take an index
// back, or bring it round again, so it counts only within its epoch.
type Version struct {
	Epoch uint64
	// Index is the entry that last changed the value, or zero if there is none.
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

// Next returns the key's value once its version is not the last, which is nil at first. The value is nil if there is
// none. The wait outlasts a change of leader. errs.Denied means that none of the node's allocations needs the key.
func (k WatchKind[Value]) Next(ctx context.Context, to rpc.Target, node Identity, key WatchKey, last *Version) (*Value, *Version, error) {
	for {
		reply, err := Watch.Call(ctx, to, &WatchRequest{Identity: node, Kind: string(k), Key: key, Last: last})
		switch {
		case err != nil:
			return nil, last, err
		case reply.Version != nil && len(reply.Value) == 0:
			return nil, reply.Version, nil
		case reply.Version != nil:
			value, err := rpc.Decode[Value](reply.Value)
			if err != nil {
				return nil, last, err
			}
			return value, reply.Version, nil
		}
		select {
		case <-time.After(rewatchPause):
		case <-ctx.Done():
		}
	}
}
