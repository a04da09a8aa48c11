package namespaceapi

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func namespaceView(c *rest.Call, n *structs.Namespace) *api.Namespace {
	if !c.Rights.Sees(n.Name) {
		return nil
	}
	return &api.Namespace{Name: n.Name, Description: n.Description, Meta: n.Meta, Indexes: present.Indexes(n.CreateIndex, n.ModifyIndex)}
}

func listNamespaces(c *rest.Call, snap *state.Snapshot) (any, error) {
	return rest.Listing[structs.Namespace, api.Namespace]{
		Rows: rest.Only(c.Rights.Sees, snap.Namespaces),
		ID:   func(n *structs.Namespace) string { return n.Name }, View: func(n *structs.Namespace) *api.Namespace { return namespaceView(c, n) },
	}.Page(c)
}

func getNamespace(c *rest.Call, snap *state.Snapshot) (any, error) {
	if !c.Rights.Sees(c.ID()) {
		return nil, rest.Denied("this needs some capability in namespace %.140q", c.ID())
	}
	namespace := snap.Namespace(c.ID())
	if namespace == nil {
		return nil, rest.NotFound("Namespace", c.ID())
	}
	return namespaceView(c, namespace), nil
}

func applyNamespace(c *rest.Call) (any, error) {
	var given struct {
		api.Namespace
		// These restrict what may run, so they must not be dropped in silence.
		Capabilities, NodePoolConfiguration map[string]json.RawMessage
	}
	if err := cmp.Or(c.Decode(&given), c.SameID("Name", &given.Name)); err != nil {
		return nil, err
	}
	switch {
	case given.Quota != "":
		return nil, rest.Invalid("Quota cannot be set: Pannier has no quotas")
	case saysAnything(given.Capabilities), saysAnything(given.NodePoolConfiguration):
		return nil, rest.Invalid("Capabilities and NodePoolConfiguration cannot be set: Pannier does not limit a namespace's drivers, networks or pools")
	}
	return c.Wrote(c.Server.Namespaces.Put(c.Context, &structs.Namespace{Name: given.Name, Description: given.Description, Meta: given.Meta}))
}

func saysAnything(object map[string]json.RawMessage) bool {
	for _, value := range object {
		if !slices.Contains([]string{"null", "[]", `""`}, string(value)) {
			return true
		}
	}
	return false
}

func deleteNamespace(c *rest.Call) (any, error) {
	return c.Wrote(c.Server.Namespaces.Delete(c.Context, c.ID()))
}
