// Package backupapi serves the taking, listing and deletion of backups.
package backupapi

import (
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/backups"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Routes are this package's part of the API. Only the leader can ask a repository, and knows how far a copy has come.
var Routes = []rest.Route{
	rest.At("GET /v1/backups", rest.Listed(rest.ReadBackup...), list).On(rest.OnLeaderOnly),
	rest.At("PUT /v1/backups", rest.Named(acl.WriteBackup), create),
	rest.At("GET /v1/backup/{id}", rest.Named(rest.ReadBackup...), get).On(rest.OnLeaderOnly),
	rest.At("DELETE /v1/backup/{id}", rest.Named(acl.WriteBackup), remove),
}

func listing(view func(*structs.Backup) *api.Backup) rest.Listing[structs.Backup, api.Backup] {
	return rest.Listing[structs.Backup, api.Backup]{
		ByNamespace: true, View: view,
		ID: func(b *structs.Backup) string { return b.Key.ID }, Namespace: func(b *structs.Backup) string { return b.Key.Namespace },
	}
}

func scopeOf(c *rest.Call) backups.Scope {
	return backups.Scope{Namespace: c.Namespace(), Repository: c.Params.Get("repository"), May: c.May}
}

func list(c *rest.Call) (any, error) {
	scope := scopeOf(c)
	if scope.Repository == "" {
		return rest.Reading(listRecorded)(c)
	}
	if c.Namespace() == api.AllNamespaces {
		return nil, rest.Invalid("a repository belongs to one namespace: name that")
	}
	all, missing, err := c.Server.Backups.InRepository(c.Context, scope)
	if err != nil {
		return nil, err
	}
	snap := c.Snapshot()
	c.SetIndex(snap.Index())
	l := listing(func(b *structs.Backup) *api.Backup {
		view := present.Backup(c, snap, b)
		if missing[b.Key.ID] {
			view.Status = api.BackupMissing
		}
		return view
	})
	l.Rows = rest.Whole(slices.Values(all))
	return l.Page(c)
}

func listRecorded(c *rest.Call, snap *state.Snapshot) (any, error) {
	volume := c.Params.Get("volume_id")
	l := listing(func(b *structs.Backup) *api.Backup {
		if volume != "" && !slices.ContainsFunc(b.Parts, func(part structs.BackupPart) bool { return b.Volume(part).ID == volume }) {
			return nil
		}
		return present.Backup(c, snap, b)
	})
	l.Rows = snap.Backups
	return l.Page(c)
}

func get(c *rest.Call) (any, error) {
	b, err := c.Server.Backups.Find(c.Context, scopeOf(c), c.ID())
	switch {
	case err != nil:
		return nil, err
	case b.CreateIndex == 0:
		c.SetIndex(c.Snapshot().Index())
		return withJob(c, c.Snapshot(), b), nil
	}
	return rest.Reading(func(c *rest.Call, snap *state.Snapshot) (any, error) {
		if b := snap.Backup(b.Key); b != nil {
			return withJob(c, snap, b), nil
		}
		return nil, errs.Errorf(errs.NotFound, "backup not found: %s has been deleted", b.Key.ID)
	})(c)
}

// withJob shows the job only to those who may read jobs. One that cannot be read does not keep the data from being restored.
func withJob(c *rest.Call, snap *state.Snapshot, b *structs.Backup) *api.Backup {
	view := present.Backup(c, snap, b)
	if job, err := workload.JobOf(&b.Manifest); err != nil {
		view.Warning = err.Error()
	} else if job != nil && c.ReadsJobs(b.Key.Namespace) {
		view.Job = convert.APIJob(job)
	}
	return view
}

func create(c *rest.Call) (any, error) {
	var r api.BackupRequest
	if err := c.Decode(&r); err != nil {
		return nil, err
	}
	started, err := c.Server.Backups.Create(c.Context, backups.Request{
		Namespace: c.Namespace(), Job: r.JobID, Group: r.Group, Volumes: r.Volumes, Repository: r.Repository, MaxPause: r.MaxPause,
	})
	if err != nil {
		return nil, err
	}
	c.SetIndex(started[0].CreateIndex)
	return present.Each(started, func(b *structs.Backup) *api.Backup { return present.Backup(c, c.Snapshot(), b) }), nil
}

func remove(c *rest.Call) (any, error) {
	b, index, err := c.Server.Backups.Delete(c.Context, scopeOf(c), c.ID())
	if err != nil {
		return nil, err
	}
	c.SetIndex(index)
	return present.Backup(c, c.Snapshot(), b), nil
}
