package witnesses

import (
	"context"
	"fmt"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/witness"
)

var errRefused = errs.Errorf(errs.Denied, "this node is no witness of the caller, or the servers have revoked its leases")

// HandlePeers serves the calls of the nodes whose witness this one is.
func (s *Service) HandlePeers(mux *rpc.Mux) {
	wire.Grant.Handle(mux, s.grant)
	wire.CallBack.Handle(mux, s.callBack)
}

func (s *Service) grant(ctx context.Context, _ *wire.Empty) (*wire.Empty, error) {
	caller := rpc.Caller(ctx)
	s.monitor.Lock()
	defer s.monitor.Unlock()
	if !s.witness.Grant(caller.CertifiedNode(), caller.PeerKey(), now()) {
		return nil, errRefused
	}
	return nil, nil
}

// callBack goes the way that a probe would, so that a probe which fails later means something.
func (s *Service) callBack(ctx context.Context, _ *wire.Empty) (*wire.Empty, error) {
	caller := rpc.Caller(ctx)
	var peer structs.Peer
	s.monitor.Lock()
	if duty := s.witness.Duty(caller.CertifiedNode()); duty != nil {
		peer = duty.Peer
	}
	s.monitor.Unlock()
	if peer.Key != caller.PeerKey() {
		return nil, errRefused
	}
	session, err := rpc.DialPeer(ctx, s.config.Key, peer)
	if err != nil {
		return nil, fmt.Errorf("it cannot call back: %w", err)
	}
	session.Close()
	return nil, nil
}

// Testify answers the leader. It must be served only on the node's own session with the servers.
func (s *Service) Testify(ctx context.Context, q *witness.Question) (*witness.Testimony, error) {
	s.monitor.Lock()
	testimony, address := s.witness.Testify(*q, now())
	if testimony.Refusing {
		s.saveLocked()
	}
	s.monitor.Unlock()
	if testimony.Refusing {
		if err := s.config.Store.Sync(); err != nil {
			return nil, fmt.Errorf("store the refusal: %w", err)
		}
	}
	if address != "" {
		testimony.Outcome = rpc.Probe(ctx, address, witness.ProbeTime)
	}
	return &testimony, nil
}
