package httpapi

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func (c *call) namespaceView(n *structs.Namespace) *api.Namespace {
	if !c.rights.Sees(n.Name) {
		return nil
	}
	return &api.Namespace{Name: n.Name, Description: n.Description, Meta: n.Meta, Indexes: indexes(n.CreateIndex, n.ModifyIndex)}
}

func listNamespaces(c *call, snap *state.Snapshot) (any, error) {
	return listing[structs.Namespace, api.Namespace]{
		rows: snap.Namespaces, id: func(n *structs.Namespace) string { return n.Name }, view: c.namespaceView,
	}.page(c)
}

func getNamespace(c *call, snap *state.Snapshot) (any, error) {
	if !c.rights.Sees(c.id()) {
		return nil, denied("this needs some capability in namespace %.140q", c.id())
	}
	namespace := snap.Namespace(c.id())
	if namespace == nil {
		return nil, notFound("Namespace", c.id())
	}
	return c.namespaceView(namespace), nil
}

func applyNamespace(c *call) (any, error) {
	var given struct {
		api.Namespace
		// These restrict what may run, so they must not be dropped in silence.
		Capabilities, NodePoolConfiguration map[string]json.RawMessage
	}
	if err := cmp.Or(c.decode(&given), c.sameID("Name", &given.Name)); err != nil {
		return nil, err
	}
	switch {
	case given.Quota != "":
		return nil, invalid("Quota cannot be set: Pannier has no quotas")
	case saysAnything(given.Capabilities), saysAnything(given.NodePoolConfiguration):
		return nil, invalid("Capabilities and NodePoolConfiguration cannot be set: Pannier does not limit a namespace's drivers, networks or pools")
	}
	return c.wrote(c.server.Namespaces.Put(c.ctx, &structs.Namespace{Name: given.Name, Description: given.Description, Meta: given.Meta}))
}

func saysAnything(object map[string]json.RawMessage) bool {
	for _, value := range object {
		if !slices.Contains([]string{"null", "[]", `""`}, string(value)) {
			return true
		}
	}
	return false
}

func deleteNamespace(c *call) (any, error) { return c.wrote(c.server.Namespaces.Delete(c.ctx, c.id())) }
