package nomad

import (
	"context"
	"crypto/subtle"
	"slices"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func (s *Server) handleNodes() {
	nodeCall[wire.RegisterRequest, wire.HeartbeatReply]{
		method: wire.Register, serve: (*term).register,
		identity: func(r *wire.RegisterRequest) wire.Identity { return r.Identity },
	}.handle(s)
	nodeCall[wire.HeartbeatRequest, wire.HeartbeatReply]{
		method: wire.Heartbeat, serve: (*term).heartbeat,
		identity: func(r *wire.HeartbeatRequest) wire.Identity { return r.Identity },
	}.handle(s)
	nodeCall[wire.SyncRequest, wire.SyncReply]{
		method: wire.Sync, serve: (*term).sync,
		identity: func(r *wire.SyncRequest) wire.Identity { return r.Identity },
		// The node asks again itself. It may have moved on, and a repeat would lead the next leader astray.
		interrupted: noChanges,
	}.handle(s)
	nodeCall[wire.ReportRequest, wire.Empty]{
		method: wire.Report, serve: (*term).report,
		identity: func(r *wire.ReportRequest) wire.Identity { return r.Identity },
	}.handle(s)
	nodeCall[wire.UsageRequest, wire.Empty]{
		method: wire.Usage, serve: (*term).recordUsage,
		identity: func(r *wire.UsageRequest) wire.Identity { return r.Identity },
	}.handle(s)
}

func validateIdentity(identity wire.Identity) error {
	if identity.Secret == "" {
		return errs.Errorf(errs.Invalid, "the node's secret is required")
	}
	return structs.ValidateID("node ID", string(identity.Node))
}

// authenticate returns the node that the caller has proved to be.
func (t *term) authenticate(identity wire.Identity) (*structs.Node, error) {
	node := t.server.State().Snapshot().Node(identity.Node)
	switch {
	case node == nil:
		return nil, errs.Errorf(errs.NotFound, "node %s is not registered", identity.Node)
	case subtle.ConstantTimeCompare([]byte(node.SecretHash), []byte(structs.HashSecret(identity.Secret))) != 1:
		return nil, errs.Errorf(errs.Denied, "node %s is registered with another secret", identity.Node)
	case !node.RunBy(identity.Run):
		return nil, errs.Errorf(errs.NotFound, "another agent has registered as node %s", identity.Node)
	}
	return node, nil
}

func (t *term) register(ctx context.Context, r *wire.RegisterRequest) (*wire.HeartbeatReply, error) {
	known := t.server.State().Snapshot().Node(r.Identity.Node)
	if _, err := t.authenticate(r.Identity); errs.ClassOf(err) == errs.Denied {
		return nil, err
	}
	if slices.Contains(r.Plugins, nil) {
		return nil, errs.Errorf(errs.Invalid, "the node lists an empty plugin")
	}
	r.Machine.Run = r.Identity.Run
	err := t.pulses.beat(ctx, r.Identity.Node, &state.RegisterNode{
		Node: r.Identity.Node, SecretHash: structs.HashSecret(r.Identity.Secret), Machine: r.Machine,
		Info: r.Info, Plugins: r.Plugins, Mounts: r.Mounts, MountsIncomplete: r.MountsIncomplete,
		Uses: t.server.State().Snapshot().AwaitedUses(r.Identity.Node, r.Uses), Refused: r.Refused,
	})
	if err != nil {
		return nil, err
	}
	if known == nil {
		t.server.logger.Info("node registered", "node", r.Identity.Node, "name", r.Info.Name)
	}
	return t.acknowledgement(false), nil
}

func (t *term) heartbeat(ctx context.Context, r *wire.HeartbeatRequest) (*wire.HeartbeatReply, error) {
	node, err := t.authenticate(r.Identity)
	if err == nil {
		err = t.pulses.beat(ctx, node.ID, nil)
	}
	if err != nil {
		return nil, err
	}
	// A cluster of format 1 has left the machine and the features out of the registration.
	cutShort := node.Machine.Run != r.Identity.Run && t.server.State().Snapshot().Format() > 1
	return t.acknowledgement(cutShort || node.OwesReport() || node.Status == structs.NodeDown), nil
}

func (t *term) acknowledgement(register bool) *wire.HeartbeatReply {
	s := t.server
	reply := &wire.HeartbeatReply{TTL: s.config.MinHeartbeatTTL, Servers: []string{s.address}, Register: register}
	for _, peer := range s.peers() {
		if peer.ID != s.store.ID {
			reply.Servers = append(reply.Servers, string(peer.Address))
		}
	}
	return reply
}

func (t *term) report(ctx context.Context, r *wire.ReportRequest) (*wire.Empty, error) {
	if _, err := t.authenticate(r.Identity); err != nil {
		return nil, err
	}
	for _, update := range r.Allocs {
		if status := update.Status; status != workload.AllocPending && status != workload.AllocRunning && !status.Terminal() {
			return nil, errs.Errorf(errs.Invalid, "allocation %.140q has the unknown status %.40q", update.ID, status)
		}
	}
	_, err := t.server.commit(ctx, &state.Report{Node: r.Identity.Node, Allocs: r.Allocs, Claims: r.Claims})
	return nil, err
}
