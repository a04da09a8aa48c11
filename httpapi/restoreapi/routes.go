// Package restoreapi serves what gives volumes new disks: restores, verifications and moves.
package restoreapi

import (
	"iter"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/backups"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
)

// Routes are this package's part of the API.
var Routes = []rest.Route{
	// Both make volumes, of any plugin or class.
	rest.At("PUT /v1/backup/{id}/restore", rest.Named(acl.RestoreBackup).With(acl.WriteVolume).And(acl.Plugin, acl.Read), starting(structs.ReplaceRestore)),
	rest.At("PUT /v1/backup/{id}/verify", rest.Named(acl.WriteBackup).With(acl.WriteVolume).And(acl.Plugin, acl.Read), starting(structs.ReplaceVerify)),
	rest.At("GET /v1/restores", rest.Listed(rest.ReadBackup...), rest.Reading(list)),
	rest.At("GET /v1/restore/{id}", rest.Named(rest.ReadBackup...), rest.Reading(get)),
	rest.At("DELETE /v1/restore/{id}", rest.Named(acl.RestoreBackup, acl.WriteBackup), cancel),
	rest.At("PUT /v1/volume/csi/{id}/move", rest.Named(acl.WriteVolume).And(acl.Plugin, acl.Read), startMove),
	rest.At("GET /v1/moves", rest.Listed(rest.ReadVolume...), rest.Reading(listMoves)),
	rest.At("GET /v1/move/{id}", rest.Named(rest.ReadVolume...), rest.Reading(getMove)),
	rest.At("PUT /v1/move/{id}", rest.Named(acl.WriteVolume), limitMove),
	rest.At("DELETE /v1/move/{id}", rest.Named(acl.WriteVolume), cancelMove),
}

func starting(kind structs.ReplacementKind) rest.Handler {
	return func(c *rest.Call) (any, error) {
		var request api.RestoreRequest
		if err := c.Decode(&request); err != nil {
			return nil, err
		}
		if kind == structs.ReplaceVerify && request.Prefix != "" {
			return nil, rest.Invalid("a verification keeps no volume, and so takes no Prefix")
		}
		backup, err := c.Server.Backups.Find(c.Context, backups.Scope{Namespace: c.Namespace(), Repository: request.Repository, May: c.May}, c.ID())
		if err == nil {
			err = backup.CheckGood()
		}
		if err != nil {
			return nil, err
		}
		cmd := state.RestoreOf(backup, kind)
		cmd.Prefix, cmd.Class, cmd.Plugin, cmd.Node = request.Prefix, request.Class, structs.PluginID(request.PluginID), structs.NodeID(request.NodeID)
		cmd.Secrets, cmd.Agreed, cmd.Replaces, cmd.Caller = request.Secrets, request.Replaces != nil, request.Replaces, c.Caller(c.Namespace())
		if request.DryRun {
			plan, err := c.Server.Volumes.PlanRestore(*cmd)
			if err != nil {
				return nil, err
			}
			return planView(c.Snapshot(), plan), nil
		}
		key, err := c.Server.Volumes.StartRestore(c.Context, *cmd)
		if err != nil {
			return nil, err
		}
		return written(c, key)
	}
}

func list(c *rest.Call, snap *state.Snapshot) (any, error) {
	return listing(snap, false, func(r *structs.Replacement) *api.Restore { return view(c, snap, r) }).Page(c)
}

// listing has either the moves or the other replacements.
func listing[View any](snap *state.Snapshot, moves bool, view func(*structs.Replacement) *View) rest.Listing[structs.Replacement, View] {
	return rest.Listing[structs.Replacement, View]{
		Rows: func(p state.Page) iter.Seq[*structs.Replacement] { return snap.Replacements(p, moves) },
		ID:   func(r *structs.Replacement) string { return r.Key.ID }, View: view,
		Namespace: func(r *structs.Replacement) string { return r.Key.Namespace }, ByNamespace: true,
	}
}

func keyOf(c *rest.Call) structs.ReplacementKey {
	return structs.ReplacementKey{Namespace: c.Namespace(), ID: c.ID()}
}

func get(c *rest.Call, snap *state.Snapshot) (any, error) { return show(c, snap, keyOf(c)) }

func show(c *rest.Call, snap *state.Snapshot, key structs.ReplacementKey) (any, error) {
	r := snap.Replacement(key)
	if r == nil || r.Move != nil {
		return nil, rest.NotFound("restore", key.ID)
	}
	return view(c, snap, r), nil
}

func written(c *rest.Call, key structs.ReplacementKey) (any, error) {
	snap := c.Snapshot()
	c.SetIndex(snap.Index())
	return show(c, snap, key)
}

func cancel(c *rest.Call) (any, error) {
	key := keyOf(c)
	switch r := c.Snapshot().Replacement(key); {
	case r == nil || r.Move != nil:
		return nil, rest.NotFound("restore", key.ID)
	case r.Kind != structs.ReplaceVerify:
		if err := c.Require(key.Namespace, acl.RestoreBackup); err != nil {
			return nil, err
		}
	}
	if err := c.Server.Volumes.CancelReplacement(c.Context, key); err != nil {
		return nil, err
	}
	return written(c, key)
}
