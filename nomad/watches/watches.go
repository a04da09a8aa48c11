// Package watches lets a node wait for one key of the state to change.
//
// A subject offers a kind of value with Serve. The leader remembers nothing between
// calls, as each says which version the node has, so any later leader can go on.
package watches

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// maxWait ends a wait that nothing else would, such as one for a key that the node no longer needs.
	maxWait = 5 * time.Minute
	// maxPerNode is half of the calls that a session may have open, so that watches leave room for heartbeats.
	maxPerNode = 2048
)

// Source is where the values of one kind come from.
type Source[Value any] struct {
	// Read returns a key's value and its index, or nil and zero.
	// It is called again whenever something that it read through the snapshot may have changed.
	Read func(*state.Snapshot, wire.WatchKey) (value *Value, index uint64, err error)
	// Public lets any node read any key. Otherwise the key has to name an allocation that runs on the node.
	Public bool
	// Pace is how long changes gather before a Read that is costly.
	Pace time.Duration
}

// source is a Source of any type. encode is nil if the key has no value.
type source struct {
	read   func(*state.Snapshot, wire.WatchKey) (encode func() ([]byte, error), index uint64, err error)
	public bool
	pace   time.Duration
}

// List is the result of a Read whose value is rows, each with the entry that last changed it.
func List[Row any](rows []Row, indexOf func(Row) uint64) (*[]Row, uint64, error) {
	if len(rows) == 0 {
		return nil, 0, nil
	}
	var indexes []byte
	for _, row := range rows {
		indexes = binary.AppendUvarint(indexes, indexOf(row))
	}
	return &rows, xxhash.Sum64(indexes), nil
}

// Service serves the watches of every kind.
type Service struct {
	mu      sync.Mutex
	sources map[string]source
	open    map[structs.NodeID]int
}

// New returns the service of one server, and has the router bring it the nodes' calls.
func New(router *routing.Router) *Service {
	s := &Service{sources: map[string]source{}, open: map[structs.NodeID]int{}}
	routing.NodeCall[wire.WatchRequest, wire.WatchReply]{
		Method: wire.Watch, Serve: s.watch,
		Identity:    func(r *wire.WatchRequest) wire.Identity { return r.Identity },
		Interrupted: func(*wire.WatchRequest) *wire.WatchReply { return &wire.WatchReply{} },
	}.Handle(router)
	return s
}

// Serve offers a kind to the nodes.
func Serve[Value any](s *Service, kind wire.WatchKind[Value], from Source[Value]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sources[string(kind)] = source{public: from.Public, pace: from.Pace, read: func(snap *state.Snapshot, key wire.WatchKey) (func() ([]byte, error), uint64, error) {
		value, index, err := from.Read(snap, key)
		if value == nil || err != nil {
			return nil, 0, err
		}
		return func() ([]byte, error) { return rpc.Encode(value) }, index, nil
	}}
}

// watch gives a value or a refusal only as the leader: a deposed one could take the node
// back in time, or end its watch for want of an allocation that a later leader has placed.
func (s *Service) watch(ctx context.Context, term leader.Term, r *wire.WatchRequest) (*wire.WatchReply, error) {
	reply, err := s.await(ctx, term, r)
	if (err != nil || reply.Version != nil) && term.Verify(ctx) != nil {
		return &wire.WatchReply{}, nil // the node asks again
	}
	return reply, err
}

func (s *Service) await(ctx context.Context, term leader.Term, r *wire.WatchRequest) (*wire.WatchReply, error) {
	if _, err := routing.Authenticate(term.Snapshot(), r.Identity); err != nil {
		return nil, err
	}
	from, done, err := s.admit(r)
	if err != nil {
		return nil, err
	}
	defer done()
	waiting, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	for {
		snap := term.Snapshot()
		if err := from.authorize(snap, r); err != nil {
			return nil, err
		}
		watch := snap.Watch()
		encode, index, err := from.read(watch.Snapshot, r.Key)
		if err != nil {
			return nil, err
		}
		if version := (wire.Version{Epoch: snap.Epoch(), Index: index}); r.Last == nil || *r.Last != version {
			return answer(version, encode)
		}
		if watch.Wait(waiting) != nil {
			return &wire.WatchReply{}, nil //nolint:nilerr // the node asks again
		}
		select {
		case <-time.After(from.pace):
		case <-waiting.Done():
		}
	}
}

// admit counts the call as open, until done is called.
func (s *Service) admit(r *wire.WatchRequest) (from source, done func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node := r.Identity.Node
	from, known := s.sources[r.Kind]
	switch {
	case !known:
		return from, nil, errs.Errorf(errs.Invalid, "the leader has no watches of the kind %.80q; it may be of an older version", r.Kind)
	case s.open[node] >= maxPerNode:
		return from, nil, errs.Errorf(errs.Limit, "a node may have %d watches open", maxPerNode)
	}
	s.open[node]++
	return from, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.open[node]--; s.open[node] == 0 {
			delete(s.open, node)
		}
	}, nil
}

// authorize is asked of the very state that a value is read from. A refusal does not say whether the key exists.
func (from source) authorize(snap *state.Snapshot, r *wire.WatchRequest) error {
	if _, err := routing.Authenticate(snap, r.Identity); err != nil {
		return err
	}
	if from.public {
		return nil
	}
	if alloc := snap.Alloc(r.Key.Alloc); alloc == nil || alloc.Node != r.Identity.Node || alloc.Status.Terminal() {
		return errs.Errorf(errs.Denied, "allocation %s does not run on node %s", r.Key.Alloc.Short(), r.Identity.Node.Short())
	}
	return nil
}

func answer(version wire.Version, encode func() ([]byte, error)) (reply *wire.WatchReply, err error) {
	if reply = (&wire.WatchReply{Version: &version}); encode != nil {
		reply.Value, err = encode()
	}
	return reply, err
}
