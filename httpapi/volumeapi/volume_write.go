package volumeapi

import (
	"cmp"
	"context"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/volumes"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func registerVolume(c *rest.Call) (any, error) { return putVolume(c, c.Server.Volumes.Register) }
func createVolume(c *rest.Call) (any, error)   { return putVolume(c, c.Server.Volumes.Create) }

func putVolume(c *rest.Call, put func(context.Context, structs.VolumeSpec, structs.Caller) (volumes.Result, error)) (any, error) {
	var request api.VolumesRequest
	if err := c.Decode(&request); err != nil {
		return nil, err
	}
	// More could not be written as one, and a refusal must change nothing.
	if len(request.Volumes) != 1 || request.Volumes[0] == nil {
		return nil, rest.Invalid("Volumes must hold exactly one volume: the one that the URL names")
	}
	given := request.Volumes[0]
	given.Namespace = cmp.Or(given.Namespace, c.Namespace())
	if err := cmp.Or(c.Require(given.Namespace, c.Needs.AnyOf...), c.SameID("ID", &given.ID)); err != nil {
		return nil, err
	}
	spec, err := convert.VolumeSpec(given)
	if err != nil {
		return nil, err
	}
	if spec.Settings.Secrets, err = present.SecretsFrom(c, structs.SecretOwner{Volume: spec.Key()}, spec.Settings.SecretsFrom, spec.Settings.Secrets); err != nil {
		return nil, err
	}
	return replies{c}.volume(put(c.Context, spec, c.Caller(spec.Namespace)))
}

func modifyVolume(c *rest.Call) (any, error) {
	var request api.ModifyRequest
	if err := c.Decode(&request); err != nil {
		return nil, err
	}
	if hasTarget := len(request.Parameters) > 0 || request.Class != ""; hasTarget == request.Withdraw {
		return nil, rest.Invalid("give either a target, as Parameters or Class, or Withdraw")
	}
	target := structs.ModifyTarget{Parameters: request.Parameters, Class: request.Class}
	return replies{c}.volume(c.Server.Volumes.Modify(c.Context, volumeKey(c), target, c.Caller(c.Namespace())))
}

func expandVolume(c *rest.Call) (any, error) {
	var request api.ExpandRequest
	if err := c.Decode(&request); err != nil {
		return nil, err
	}
	if request.CapacityBytes <= 0 {
		return nil, rest.Invalid("CapacityBytes must be above zero")
	}
	return replies{c}.volume(c.Server.Volumes.Expand(c.Context, volumeKey(c), request.CapacityBytes))
}

func deleteVolume(c *rest.Call) (any, error) { return removeVolume(c, c.Server.Volumes.Delete) }
func markVolume(c *rest.Call) (any, error)   { return removeVolume(c, c.Server.Volumes.DeleteWhenUnused) }

func removeVolume(c *rest.Call, remove func(context.Context, state.DeleteVolume) (volumes.Result, error)) (any, error) {
	secrets, err := c.Secrets()
	if err != nil {
		return nil, err
	}
	return replies{c}.outcome(remove(c.Context, state.DeleteVolume{Volume: volumeKey(c), Secrets: secrets, Caller: c.Caller(c.Namespace())}))
}

func unmarkVolume(c *rest.Call) (any, error) {
	return replies{c}.outcome(c.Server.Volumes.Keep(c.Context, volumeKey(c)))
}

func confirmVolume(c *rest.Call) (any, error) {
	return replies{c}.outcome(c.Server.Volumes.Confirm(c.Context, volumeKey(c)))
}

func deregisterVolume(c *rest.Call) (any, error) {
	return releaseVolume(c, "", func(force bool) (volumes.Result, error) {
		return c.Server.Volumes.Deregister(c.Context, volumeKey(c), force)
	})
}

func detachVolume(c *rest.Call) (any, error) {
	node, err := c.Params.Required("node")
	if err != nil {
		return nil, err
	}
	return releaseVolume(c, node, func(force bool) (volumes.Result, error) {
		return c.Server.Volumes.Detach(c.Context, volumeKey(c), structs.NodeID(node), force)
	})
}

// releaseVolume runs a detach or a deregister, and accounts for it on the node with that name or prefix. "" is every node.
func releaseVolume(c *rest.Call, node string, write func(force bool) (volumes.Result, error)) (any, error) {
	force, err := c.Params.Flag("force")
	if err != nil {
		return nil, err
	}
	key, before := volumeKey(c), c.Snapshot()
	outcome, err := replies{c}.outcome(write(force))
	if err != nil {
		return nil, err
	}
	there := func(id, name string) bool { return strings.HasPrefix(id, node) || name == node }
	reply, after := &api.ReleaseReply{Outcome: *outcome}, c.Snapshot()
	for a := range before.Attachments(key) {
		if force && a.Published && there(string(a.Node), a.NodeName) && after.Attachment(key, a.Node) == nil {
			reply.Abandoned = append(reply.Abandoned, present.Attachment(a))
		}
	}
	for _, step := range present.Steps(key, present.Explain(c.Server, after, key).Steps) {
		if there(step.NodeID, step.NodeName) {
			reply.Steps = append(reply.Steps, step)
		}
	}
	return reply, nil
}

// replies words the results of the volume service, which its methods take whole.
type replies struct{ *rest.Call }

func (c replies) outcome(result volumes.Result, err error) (*api.Outcome, error) {
	if err != nil {
		return nil, err
	}
	c.SetIndex(result.Index)
	return &api.Outcome{Changes: result.Changes, Pending: result.Pending, Warnings: present.Lines(result.Warnings)}, nil
}

func (c replies) volume(result volumes.Result, err error) (any, error) {
	outcome, err := c.outcome(result, err)
	if err != nil {
		return nil, err
	}
	reply := &api.VolumesReply{Volumes: []*api.Volume{}, Outcome: *outcome}
	if v := result.Volume; v != nil {
		reply.Volumes = append(reply.Volumes, present.NewVolumes(c.Server, c.Snapshot()).Full(v, c.ReadsJobs(v.Spec.Namespace)))
	}
	return reply, nil
}
