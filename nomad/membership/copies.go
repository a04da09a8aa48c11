package membership

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

// An ID at a new address is a server that has moved, or a copy of its folder.
// The server looks at its old address before it starts, and so does each of the
// others before it believes the new one.

// maxProbeTime leaves a greeting that waits for a probe time to be answered.
const maxProbeTime = 2 * time.Second

const copyRemedy = "empty its data folder to have it join as a new server"

// RefuseCopiedFolder remembers what it finds: the copy falls behind, and must not take over when the original next stops.
func (s *Service) RefuseCopiedFolder() error {
	var err error
	if last := s.store.Address(); s.store.CopyOf() == "" && last != "" && last != s.address && s.identify(last).ID == string(s.store.ID) {
		err = s.store.MarkCopy(last)
	}
	if original := s.store.CopyOf(); original != "" {
		return errors.Join(errs.Errorf(errs.Conflict,
			"this server was started from a copy of the folder of the one at %s: %s", original, copyRemedy), err)
	}
	return nil
}

// checkMove refuses a greeting from a new address, unless it is from the server that was at the old one.
func (s *Service) checkMove(g *wire.Greeting) error {
	last := s.lastAddress(raft.ServerID(g.ID))
	if last == "" || last == g.Address {
		return nil
	}
	there := s.identify(last)
	before, _ := s.members.get(raft.ServerID(g.ID))
	return moveRefusal(g, &before.Greeting, there)
}

// moveRefusal takes the last greeting under that ID, and the answer from its last address. Either may be empty.
func moveRefusal(now, before *wire.Greeting, there wire.TermReply) error {
	switch {
	// One server may be reached at two addresses, but gives the same one at both.
	case there.ID == now.ID && there.Address != "" && there.Address != now.Address:
		return errs.Errorf(errs.Conflict, "the server at %s has the ID of the one running at %s: %s", now.Address, there.Address, copyRemedy)
	case now.Term < before.Term || now.LastIndex < before.CommitIndex:
		return errs.Errorf(errs.Conflict, "the server at %s has an outdated copy of the folder of the one at %s: %s", now.Address, before.Address, copyRemedy)
	}
	return nil
}

// lastAddress returns where the server with that ID is known to be, or "".
func (s *Service) lastAddress(id raft.ServerID) string {
	peer, _ := findPeer(s.peers(), id)
	return s.members.addressOf(raft.Server{ID: id, Address: peer.Address})
}

// identify returns an empty reply if no server answers. It dials afresh, as a kept session may be dead.
func (s *Service) identify(address string) wire.TermReply {
	ctx, cancel := context.WithTimeout(s.ctx, min(s.config.ElectionTimeout, maxProbeTime))
	defer cancel()
	link := rpc.NewLink(rpc.LinkConfig{Servers: []string{address}, TLS: s.config.TLS})
	defer link.Close()
	reply, err := wire.Term.Call(ctx, link, &wire.Empty{})
	if err != nil {
		return wire.TermReply{}
	}
	return *reply
}
