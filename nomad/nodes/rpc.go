package nodes

import (
	"context"
	"slices"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func (t *tracker) authenticate(identity wire.Identity) (*structs.Node, error) {
	return routing.Authenticate(t.Snapshot(), identity)
}

func (t *tracker) register(ctx context.Context, r *wire.RegisterRequest) (*wire.HeartbeatReply, error) {
	known := t.Snapshot().Node(r.Identity.Node)
	if _, err := t.authenticate(r.Identity); errs.ClassOf(err) == errs.Denied {
		return nil, err
	}
	if slices.Contains(r.Plugins, nil) || slices.Contains(r.Disk, nil) {
		return nil, errs.Errorf(errs.Invalid, "the node lists an empty plugin")
	}
	r.Machine.Run = r.Identity.Run
	err := t.heartbeats.acknowledge(ctx, r.Identity.Node, 0, &state.RegisterNode{
		Node: r.Identity.Node, SecretHash: structs.HashSecret(r.Identity.Secret), Machine: r.Machine,
		Info: r.Info, Plugins: r.Plugins, Mounts: r.Mounts, MountsIncomplete: r.MountsIncomplete,
		Uses: t.Snapshot().AwaitedUses(r.Identity.Node, r.Uses), Refused: r.Refused, Certified: r.Certified,
		Disk: r.Disk, DiskRoom: r.DiskRoom,
	})
	if err != nil {
		return nil, err
	}
	if known == nil {
		t.config.Logger.Info("node registered", "node", r.Identity.Node, "name", r.Info.Name)
	}
	return t.acknowledgement(false), nil
}

func (t *tracker) heartbeat(ctx context.Context, r *wire.HeartbeatRequest) (*wire.HeartbeatReply, error) {
	node, err := t.authenticate(r.Identity)
	if err == nil {
		err = t.heartbeats.acknowledge(ctx, node.ID, r.Lease, nil)
	}
	if err != nil {
		return nil, err
	}
	// A cluster of format 1 has left the machine and the features out of the registration.
	cutShort := node.Machine.Run != r.Identity.Run && t.Snapshot().Format() > 1
	readmitted := t.Snapshot().PluginsOutdated(node.ID, t.Now()) || t.Snapshot().DisputeEnded(node)
	return t.acknowledgement(cutShort || readmitted || node.OwesReport() || node.Status == structs.NodeDown), nil
}

func (t *tracker) acknowledgement(register bool) *wire.HeartbeatReply {
	snap := t.Snapshot()
	return &wire.HeartbeatReply{
		TTL: t.config.MinHeartbeatTTL, Servers: t.config.Servers(), Register: register, ACLs: snap.ACLBootstrap() != 0, DiskIDTaken: snap.DiskIDTaken(t.Now()),
	}
}

func (t *tracker) report(ctx context.Context, r *wire.ReportRequest) (*wire.Empty, error) {
	if _, err := t.authenticate(r.Identity); err != nil {
		return nil, err
	}
	// A node of the last release sends messages of any length.
	for i, report := range r.Claims {
		r.Claims[i] = report.Shortened()
	}
	for i, update := range r.Allocs {
		r.Allocs[i] = update.Shortened()
		if status := update.Status; status != workload.AllocPending && status != workload.AllocRunning && !status.Terminal() {
			return nil, errs.Errorf(errs.Invalid, "allocation %.140q has the unknown status %.40q", update.ID, status)
		}
	}
	_, err := t.Commit(ctx, &state.Report{Node: r.Identity.Node, Allocs: r.Allocs, Claims: r.Claims})
	return nil, err
}
