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

// askedNode takes the body's ID, which may be empty, before the parameter.
func askedNode(c *rest.Call, inBody string) (structs.NodeID, error) {
	id := structs.NodeID(cmp.Or(inBody, c.Params.Get("node_id")))
	if id == "" {
		return "", rest.Invalid("node_id is required, as this agent runs no client")
	} else if c.Snapshot().Node(id) == nil {
		return "", rest.NotFound("node", string(id))
	}
	return id, nil
}

func changeMeta(c *rest.Call, request api.NodeMetaRequest) (any, error) {
	id, err := askedNode(c, request.NodeID)
	if err != nil {
		return nil, err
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
