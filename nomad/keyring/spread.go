package keyring

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/internal/links"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// swapTimeout bounds one exchange with a server.
const swapTimeout = 5 * time.Second

// Members are the servers, as the keys need them.
type Members interface {
	Contacts() (alive []links.Contact, voters int)
	GreetInterval() time.Duration
	NameOldServer(error) error
}

// Start has the service answer the other servers.
func (s *Service) Start(members Members, mux *rpc.Mux) {
	s.members = members
	links.Handle(mux, wire.SwapKeys, func(_ context.Context, theirs *wire.KeySwap) (*wire.KeySwap, error) {
		if theirs.Server != s.config.Server {
			return nil, errs.Errorf(errs.Conflict, "this is not server %.40q", theirs.Server)
		}
		if err := s.addPacked(theirs.Keys); err != nil {
			return nil, err
		}
		return s.offer(s.config.Server, s.ring.list(), theirs.Holds)
	})
}

// offer names the keys, and hands over those that the other side does not hold.
func (s *Service) offer(server string, keys []Key, theyHold []structs.KeyID) (*wire.KeySwap, error) {
	packed, err := s.pack(slices.DeleteFunc(slices.Clone(keys), func(key Key) bool { return slices.Contains(theyHold, key.ID) }))
	return &wire.KeySwap{Server: server, Holds: idsOf(keys), Keys: packed}, err
}

// pack seals keys with the secrets key file, if there is one. It returns nil for none.
func (s *Service) pack(keys []Key) ([]byte, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	text, err := json.Marshal(keyList{keys})
	return s.config.FileKey.Seal(text), err
}

func (s *Service) addPacked(packed []byte) error {
	if len(packed) == 0 {
		return nil
	}
	var list keyList
	text, err := s.config.FileKey.Open(packed)
	if err == nil {
		err = json.Unmarshal(text, &list)
	}
	if err != nil {
		return errs.Errorf(errs.Invalid, "the keys cannot be read: %v", err)
	}
	_, err = s.ring.add(list.Keys)
	return err
}

// peer is another server, and how far the keys have got to it.
type peer struct {
	links.Contact
	holds []structs.KeyID
	err   error
}

// spread takes the other servers' keys, gives them its own, and returns those that a quorum of voters now has on its disks.
func (s *Service) spread(ctx context.Context) ([]Key, error) {
	contacts, voters := s.members.Contacts()
	peers := make([]peer, len(contacts))
	each := func(step func(*peer)) {
		var steps sync.WaitGroup
		for i := range peers {
			steps.Go(func() { step(&peers[i]) })
		}
		steps.Wait()
	}
	for i, contact := range contacts {
		peers[i].Contact = contact
	}
	// The first call carries no key, so none goes to a stranger that has taken a server's address.
	keys := s.ring.list()
	each(func(p *peer) { p.holds, p.err = s.swap(ctx, p, keys, idsOf(keys)) })
	keys = s.ring.list()
	lacksOne := func(p *peer) bool {
		return slices.ContainsFunc(keys, func(key Key) bool { return !slices.Contains(p.holds, key.ID) })
	}
	each(func(p *peer) {
		if p.err == nil && lacksOne(p) {
			p.holds, p.err = s.swap(ctx, p, keys, p.holds)
		}
	})

	holders, why := 1, "the others are silent" // a leader has a vote
	for _, p := range peers {
		if p.err != nil {
			why = p.Address + ": " + p.err.Error()
		} else if p.Voter && !lacksOne(&p) {
			holders++
		}
	}
	if holders <= voters/2 {
		return nil, errs.Errorf(errs.Unavailable, "nothing was done, as the keys that seal secrets have reached only %d of %d voting servers (%s)", holders, voters, why)
	}
	return keys, nil
}

func (s *Service) swap(ctx context.Context, p *peer, keys []Key, theyHold []structs.KeyID) (holds []structs.KeyID, err error) {
	ours, err := s.offer(p.ID, keys, theyHold)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, swapTimeout)
	defer cancel()
	theirs, err := wire.SwapKeys.Call(ctx, s.config.Links.To(p.Address), ours)
	if err != nil {
		return nil, err
	}
	return theirs.Holds, s.addPacked(theirs.Keys)
}
