package volumes

import (
	"context"

	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// opening opens each call's secrets and mount flags as it leaves. One that cannot be opened whole is not made.
type opening struct {
	nodes Nodes
	keys  *keyring.Service
}

func (o opening) CallController(ctx context.Context, node structs.NodeID, call *structs.ControllerCall) (*structs.ControllerResult, error) {
	call, err := keyring.Open(o.keys, call)
	if err != nil {
		return nil, errs.Errorf(errs.Unavailable, "%v", err)
	}
	return o.nodes.CallController(ctx, node, call)
}

func (o opening) ExpandOnNode(ctx context.Context, node structs.NodeID, call *structs.NodeExpandCall) error {
	call, err := keyring.Open(o.keys, call)
	if err != nil {
		return errs.Errorf(errs.Unavailable, "%v", err)
	}
	return o.nodes.ExpandOnNode(ctx, node, call)
}
