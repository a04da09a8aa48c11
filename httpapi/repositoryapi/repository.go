// Package repositoryapi serves the repositories of backups.
package repositoryapi

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
)

// Routes are this package's part of the API.
var Routes = []rest.Route{
	rest.At("GET /v1/backup-repositories", rest.Listed(acl.ReadBackup), rest.Reading(listRepositories)),
	rest.At("GET /v1/backup-repository/{id}", rest.Named(acl.ReadBackup), rest.Reading(getRepository)),
	rest.At("PUT /v1/backup-repository/{id}", rest.Own(acl.WriteRepository), applyRepository),
	rest.At("DELETE /v1/backup-repository/{id}", rest.Named(acl.WriteRepository), deleteRepository),
}

func view(snap *state.Snapshot, r *structs.Repository) *api.Repository {
	shown := &api.Repository{
		Name: r.Name, Namespace: r.Namespace, URL: r.URL, EnvKeys: slices.Sorted(maps.Keys(r.Env)), Shared: r.Shared, SecretsFrom: (*api.SecretSource)(r.SecretsFrom),
		NodeID: string(r.Node), ResticID: r.ID, Indexes: present.Indexes(r.CreateIndex, r.ModifyIndex),
	}
	if node := snap.Node(r.Node); node != nil {
		shown.NodeName = node.Info.Name
	}
	return shown
}

func listRepositories(c *rest.Call, snap *state.Snapshot) (any, error) {
	return rest.Listing[structs.Repository, api.Repository]{
		Rows: snap.Repositories, ByNamespace: true,
		ID:        func(r *structs.Repository) string { return r.Name },
		Namespace: func(r *structs.Repository) string { return r.Namespace },
		View:      func(r *structs.Repository) *api.Repository { return view(snap, r) },
	}.Page(c)
}

func keyOf(c *rest.Call) structs.RepositoryKey {
	return structs.RepositoryKey{Namespace: c.Namespace(), Name: c.ID()}
}

func getRepository(c *rest.Call, snap *state.Snapshot) (any, error) {
	r, err := snap.NeedRepository(keyOf(c))
	if err != nil {
		return nil, err
	}
	return view(snap, r), nil
}

func applyRepository(c *rest.Call) (any, error) {
	var spec api.RepositorySpec
	if err := cmp.Or(c.Decode(&spec), c.SameID("Name", &spec.Name)); err != nil {
		return nil, err
	}
	spec.Namespace = cmp.Or(spec.Namespace, c.Namespace())
	r, err := convert.Repository(&spec)
	if err = cmp.Or(c.Require(spec.Namespace, acl.WriteRepository), err); err != nil {
		return nil, err
	}
	secrets, err := present.SecretsFrom(c, structs.SecretOwner{Repository: r.Key()}, r.SecretsFrom, nil)
	if err != nil {
		return nil, err
	} else if secrets != nil {
		r = r.WithSecrets(secrets)
	}
	// Anyone else is refused a folder, and learns nothing of the nodes.
	caller := c.Caller(r.Namespace)
	if spec.Node != "" && caller.MaySteer() {
		if r.Node, err = findNode(c.Snapshot(), spec.Node); err != nil {
			return nil, err
		}
	}
	index, err := c.Server.Copiers.PutRepository(c.Context, r, caller)
	if err != nil {
		return nil, err
	}
	c.SetIndex(index)
	snap := c.Snapshot()
	return view(snap, cmp.Or(snap.Repository(r.Key()), r)), nil
}

// findNode passes over a namesake that is down, as one that the node has replaced would be.
func findNode(snap *state.Snapshot, word string) (structs.NodeID, error) {
	var found []structs.NodeID
	for node := range snap.Nodes(state.Page{}) {
		if string(node.ID) == word || node.ID.Short() == word || node.Info.Name == word && node.Status == structs.NodeReady {
			found = append(found, node.ID)
		}
	}
	if len(found) != 1 {
		return "", rest.Invalid("node %.140q is the ID of no node, and the name of %d that are up", word, len(found))
	}
	return found[0], nil
}

func deleteRepository(c *rest.Call) (any, error) {
	was, err := getRepository(c, c.Snapshot())
	if err != nil {
		return nil, err
	}
	if _, err := c.Wrote(c.Server.Copiers.DeleteRepository(c.Context, keyOf(c), c.Caller(c.Namespace()))); err != nil {
		return nil, err
	}
	return was, nil
}
