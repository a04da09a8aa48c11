package agentapi

import (
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/structs"
)

func exportKeys(c *rest.Call) (any, error) {
	keys, err := c.Server.Keys.Export(c.Context)
	if err != nil {
		return nil, err
	}
	c.Response.Header().Set("Cache-Control", "no-store")
	return &api.KeyExport{Keys: present.Each(keys, func(k keyring.Key) api.Key {
		return api.Key{ID: string(k.ID), CreatedAt: k.CreatedAt, Secret: k.Secret}
	})}, nil
}

func importKeys(c *rest.Call) (any, error) {
	var export api.KeyExport
	if err := c.Decode(&export); err != nil {
		return nil, err
	}
	if len(export.Keys) == 0 {
		return nil, rest.Invalid("Keys is empty: give what `pannier operator keys export` printed")
	}
	added, err := c.Server.Keys.Import(c.Context, present.Each(export.Keys, func(k api.Key) keyring.Key {
		return keyring.Key{ID: structs.KeyID(k.ID), CreatedAt: k.CreatedAt, Secret: k.Secret}
	}))
	if err != nil {
		return nil, err
	}
	reply := keysReply(c)
	if added > 0 {
		reply.Changes = []string{fmt.Sprintf("keys added: %d", added)}
	}
	if !slices.ContainsFunc(export.Keys, func(k api.Key) bool { return k.ID == reply.Active }) {
		reply.Warnings = fmt.Sprintf("New backups need key %s, which is not among these: export the keys again.", reply.Active)
	}
	return reply, nil
}

func rotateKeys(c *rest.Call) (any, error) {
	if err := c.Server.Keys.Rotate(c.Context); err != nil {
		return nil, err
	}
	if err := c.Server.Identity.Rotate(c.Context); err != nil {
		return nil, err
	}
	reply := keysReply(c)
	reply.Changes = []string{"secrets are sealed with key " + reply.Active}
	return reply, nil
}

func keysReply(c *rest.Call) *api.KeysReply {
	snap := c.Server.Cluster().Snapshot()
	ids := func(keys []structs.KeyID) []string {
		return present.Each(keys, func(id structs.KeyID) string { return string(id) })
	}
	return &api.KeysReply{
		Keys: ids(snap.Sealing().Usable), Active: string(snap.Sealing().Active),
		Lost: present.Each(snap.LostSecrets(), func(l structs.LostSecrets) api.LostSecrets {
			return api.LostSecrets{Kind: string(l.Holder), Namespace: l.Namespace, ID: l.ID, Secrets: l.Names, MountFlags: l.MountFlags, Keys: ids(l.Keys)}
		}),
	}
}

// listRootKeys is Nomad's view of the keys, which has none of their secrets.
func listRootKeys(c *rest.Call) (any, error) {
	keys, err := rootKeys(c)
	c.SetIndex(c.Snapshot().Index())
	return keys, err
}

func rootKeys(c *rest.Call) ([]api.RootKey, error) {
	keys, err := c.Server.Keys.Export(c.Context)
	active := c.Snapshot().Sealing().Active
	return present.Each(keys, func(k keyring.Key) api.RootKey {
		// Nomad's tools cut an ID to the length of a UUID.
		view := api.RootKey{KeyID: fmt.Sprintf("%s-%s-%s-0000-000000000000", k.ID[:8], k.ID[8:12], k.ID[12:]), Algorithm: api.RootKeyAlgorithm, CreateTime: k.CreatedAt.UnixNano(), State: api.RootKeyInactive}
		if k.ID == active {
			view.State = api.RootKeyActive
		}
		return view
	}), err
}

func rotateRootKey(c *rest.Call) (any, error) {
	if _, err := c.Params.ChoiceOrNone("algo", api.RootKeyAlgorithm); err != nil {
		return nil, err
	}
	if c.Params.Has("publish_time") {
		return nil, rest.Invalid("publishing a key ahead is not supported: rotate now, as the key set keeps the old one")
	}
	if _, err := rotateKeys(c); err != nil {
		return nil, err
	}
	keys, err := rootKeys(c)
	var reply struct{ Key api.RootKey }
	for _, key := range keys {
		if key.State == api.RootKeyActive {
			reply.Key = key
		}
	}
	c.SetIndex(c.Snapshot().Index())
	return reply, err
}
