// Package disks is the servers' part in passing an allocation's ephemeral disk on to its replacement.
package disks

import (
	"context"
	"fmt"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Serve has the router bring the nodes' calls about disks to the leader.
func Serve(router *routing.Router) {
	caller := func(r *wire.DiskRequest) wire.Identity { return r.Identity }
	routing.NodeStream[wire.DiskRequest, wire.DiskFrame]{Stream: wire.FetchDisk, Identity: caller, Serve: fetcher{router}.fetch}.Handle(router)
	routing.NodeCall[wire.DiskRequest, wire.Empty]{Method: wire.TakeDisk, Identity: caller, Serve: take}.Handle(router)
	routing.NodeCall[wire.Identity, wire.KeptFoldersReply]{
		Method: wire.KeptFolders, Identity: func(i *wire.Identity) wire.Identity { return *i }, Serve: keptFolders,
	}.Handle(router)
}

type fetcher struct{ router *routing.Router }

func (f fetcher) fetch(ctx context.Context, term leader.Term, r *wire.DiskRequest, emit func(*wire.DiskFrame) error) error {
	snap := term.Snapshot()
	caller, err := routing.Authenticate(snap, r.Identity)
	if err != nil {
		return err
	}
	alloc := snap.Alloc(r.Alloc)
	if alloc == nil || alloc.Node != caller.ID || !alloc.Live() || alloc.DiskFrom == nil || !alloc.Group().MigrateDisk {
		return errs.Errorf(errs.Denied, "node %s has no allocation %.140q that waits for data from another node", caller.ID.Short(), r.Alloc)
	}
	from := alloc.DiskFrom
	if why := outOfReach(snap, from); why != "" {
		return emit(&wire.DiskFrame{Missing: why})
	}
	for _, id := range from.Allocs {
		if writer := snap.Alloc(id); writer != nil && !writer.Status.Terminal() {
			return errs.Errorf(errs.Busy, "allocation %s has yet to stop", id.Short())
		}
	}
	request := &wire.SendDiskRequest{Allocs: from.Allocs, Heir: alloc.ID, HeirNode: alloc.Node}
	for _, task := range alloc.Group().Tasks {
		request.Tasks = append(request.Tasks, task.Name)
	}
	return f.router.OnNode(ctx, from.Node, func(ctx context.Context, node rpc.Target) error {
		return wire.SendDisk.Call(ctx, node, request, emit)
	})
}

// outOfReach says why the disk's node cannot send it, or returns "".
func outOfReach(snap *state.Snapshot, from *workload.DiskSource) string {
	switch node := snap.Node(from.Node); {
	case node == nil:
		return fmt.Sprintf("node %s has left the cluster", from.Node.Short())
	case node.Status == structs.NodeDown:
		return fmt.Sprintf("node %s (%s) is down", from.Node.Short(), node.Info.Name)
	case !node.Has(structs.FeatureStickyDisk):
		return fmt.Sprintf("node %s (%s) runs a release that cannot send it", from.Node.Short(), node.Info.Name)
	}
	return ""
}

func take(ctx context.Context, term leader.Term, r *wire.DiskRequest) (*wire.Empty, error) {
	if _, err := routing.Authenticate(term.Snapshot(), r.Identity); err != nil {
		return nil, err
	}
	_, err := term.Commit(leader.ForRequest(ctx), &state.TakeDisk{Node: r.Identity.Node, Alloc: r.Alloc})
	return nil, err
}

func keptFolders(ctx context.Context, term leader.Term, caller *wire.Identity) (*wire.KeptFoldersReply, error) {
	// A deposed leader may not know of a replacement, and what the node removes is gone.
	if err := term.Verify(ctx); err != nil {
		return nil, err
	}
	snap := term.Snapshot()
	if _, err := routing.Authenticate(snap, *caller); err != nil {
		return nil, err
	}
	return &wire.KeptFoldersReply{Allocs: scheduler.KeptFolders(snap, caller.Node)}, nil
}
