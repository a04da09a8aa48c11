package httpapi

import (
	"cmp"
	"context"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/nomad/volumes"
	"github.com/pannier-io/pannier/structs"
)

func registerVolume(c *call) (any, error) { return c.putVolume(c.server.Volumes.Register) }
func createVolume(c *call) (any, error)   { return c.putVolume(c.server.Volumes.Create) }

func (c *call) putVolume(put func(context.Context, structs.VolumeSpec) (volumes.Result, error)) (any, error) {
	var request api.VolumesRequest
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	// More could not be written as one, and a refusal must change nothing.
	if len(request.Volumes) != 1 || request.Volumes[0] == nil {
		return nil, invalid("Volumes must hold exactly one volume: the one that the URL names")
	}
	given := request.Volumes[0]
	given.Namespace = cmp.Or(given.Namespace, c.namespace())
	if err := cmp.Or(c.require(given.Namespace, c.route.needs.anyOf...), c.sameID("ID", &given.ID)); err != nil {
		return nil, err
	}
	spec, err := convert.VolumeSpec(given)
	if err != nil {
		return nil, err
	}
	return c.volumeReply(put(c.ctx, spec))
}

func modifyVolume(c *call) (any, error) {
	var request api.ModifyRequest
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	if hasTarget := len(request.Parameters) > 0 || request.Class != ""; hasTarget == request.Withdraw {
		return nil, invalid("give either a target, as Parameters or Class, or Withdraw")
	}
	return c.volumeReply(c.server.Volumes.Modify(c.ctx, c.volumeKey(), structs.ModifyTarget{Parameters: request.Parameters, Class: request.Class}))
}

func expandVolume(c *call) (any, error) {
	var request api.ExpandRequest
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	if request.CapacityBytes <= 0 {
		return nil, invalid("CapacityBytes must be above zero")
	}
	return c.volumeReply(c.server.Volumes.Expand(c.ctx, c.volumeKey(), request.CapacityBytes))
}

func deleteVolume(c *call) (any, error) { return c.removeVolume(c.server.Volumes.Delete) }
func markVolume(c *call) (any, error)   { return c.removeVolume(c.server.Volumes.DeleteWhenUnused) }

func (c *call) removeVolume(remove func(context.Context, structs.VolumeKey, structs.Secrets) (volumes.Result, error)) (any, error) {
	secrets, err := c.secrets()
	if err != nil {
		return nil, err
	}
	return c.outcome(remove(c.ctx, c.volumeKey(), secrets))
}

func unmarkVolume(c *call) (any, error) {
	return c.outcome(c.server.Volumes.Keep(c.ctx, c.volumeKey()))
}

func confirmVolume(c *call) (any, error) {
	return c.outcome(c.server.Volumes.Confirm(c.ctx, c.volumeKey()))
}

func deregisterVolume(c *call) (any, error) {
	return c.release("", func(force bool) (volumes.Result, error) {
		return c.server.Volumes.Deregister(c.ctx, c.volumeKey(), force)
	})
}

func detachVolume(c *call) (any, error) {
	node, err := c.required("node")
	if err != nil {
		return nil, err
	}
	return c.release(node, func(force bool) (volumes.Result, error) {
		return c.server.Volumes.Detach(c.ctx, c.volumeKey(), structs.NodeID(node), force)
	})
}

// release runs a detach or a deregister, and accounts for it on the node with that name or prefix. "" is every node.
func (c *call) release(node string, write func(force bool) (volumes.Result, error)) (any, error) {
	force, err := c.flag("force")
	if err != nil {
		return nil, err
	}
	key, before := c.volumeKey(), c.snapshot()
	outcome, err := c.outcome(write(force))
	if err != nil {
		return nil, err
	}
	there := func(id, name string) bool { return strings.HasPrefix(id, node) || name == node }
	reply, after := &api.ReleaseReply{Outcome: *outcome}, c.snapshot()
	for a := range before.Attachments(key) {
		if force && a.Published && there(string(a.Node), a.NodeName) && after.Attachment(key, a.Node) == nil {
			reply.Abandoned = append(reply.Abandoned, attachmentView(a))
		}
	}
	for _, step := range stepViews(key, c.explain(after, key).Steps) {
		if there(step.NodeID, step.NodeName) {
			reply.Steps = append(reply.Steps, step)
		}
	}
	return reply, nil
}

func (c *call) outcome(result volumes.Result, err error) (*api.Outcome, error) {
	if err != nil {
		return nil, err
	}
	c.setIndex(result.Index)
	return &api.Outcome{Changes: result.Changes, Pending: result.Pending, Warnings: lines(result.Warnings)}, nil
}

func (c *call) volumeReply(result volumes.Result, err error) (any, error) {
	outcome, err := c.outcome(result, err)
	if err != nil {
		return nil, err
	}
	reply := &api.VolumesReply{Volumes: []*api.Volume{}, Outcome: *outcome}
	if v := result.Volume; v != nil {
		reply.Volumes = append(reply.Volumes, c.volumeViews(c.snapshot()).full(v, c.readsJobs(v.Spec.Namespace)))
	}
	return reply, nil
}
