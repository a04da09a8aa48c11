package nodeapi

import (
	"cmp"
	"context"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

func readMeta(c *rest.Call) (any, error) { return changeMeta(c, api.NodeMetaRequest{}) }

func applyMeta(c *rest.Call) (any, error) {
	var request api.NodeMetaRequest
	if err := c.Decode(&request); err != nil {
		return nil, err
	} else if len(request.Meta) == 0 {
		return nil, rest.Invalid("Meta is required")
	}
	return changeMeta(c, request)
}

func changeMeta(c *rest.Call, request api.NodeMetaRequest) (any, error) {
	id := structs.NodeID(cmp.Or(request.NodeID, c.Params.Get("node_id")))
	if id == "" {
		return nil, rest.Invalid("node_id is required, as this agent runs no client")
	} else if c.Snapshot().Node(id) == nil {
		return nil, rest.NotFound("node", string(id))
	}
	reply := &api.NodeMeta{}
	return reply, c.Server.Router.OnNode(c.Context, id, func(ctx context.Context, node rpc.Target) error {
		meta, err := wire.ChangeMeta.Call(ctx, node, &wire.MetaRequest{Meta: request.Meta})
		if err == nil {
			*reply = api.NodeMeta(*meta)
		}
		return err
	})
}
