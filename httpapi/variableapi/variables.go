// Package variableapi serves variables.
package variableapi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

// Routes are this package's part of the API. Rights go by the path, so the handlers check them.
var Routes = []rest.Route{
	rest.At("GET /v1/vars", rest.AnyToken, rest.Reading(listVariables)),
	rest.At("GET /v1/var/{id...}", rest.AnyToken, rest.Reading(getVariable)),
	rest.At("PUT /v1/var/{id...}", rest.AnyToken, putVariable),
	rest.At("DELETE /v1/var/{id...}", rest.AnyToken, deleteVariable),
}

func stub(v *structs.Variable) *api.Variable {
	times := present.Times(v.CreatedAt, v.ModifiedAt)
	return &api.Variable{Namespace: v.Namespace, Path: v.Path, CreateIndex: v.CreateIndex, ModifyIndex: v.ModifyIndex, CreateTime: times.CreateTime, ModifyTime: times.ModifyTime}
}

// view takes a variable that has been opened.
func view(c *rest.Call, v *structs.Variable) *api.Variable {
	shown := stub(v)
	if c.Rights.AllowsVariable(v.Key(), acl.ReadVariable) {
		shown.Items = v.Items
	}
	return shown
}

func listVariables(c *rest.Call, snap *state.Snapshot) (any, error) {
	return rest.Listing[structs.Variable, api.Variable]{
		Rows: snap.Variables, ByNamespace: true, Sees: func(string) bool { return true },
		ID:        func(v *structs.Variable) string { return v.Path },
		Namespace: func(v *structs.Variable) string { return v.Namespace },
		View: func(v *structs.Variable) *api.Variable {
			if !c.Rights.AllowsVariable(v.Key(), acl.ListVariable) {
				return nil
			}
			return stub(v)
		},
	}.Page(c)
}

func keyOf(c *rest.Call) structs.VariableKey {
	return structs.VariableKey{Namespace: c.Namespace(), Path: strings.Trim(c.ID(), "/")}
}

func require(c *rest.Call, k structs.VariableKey, wanted acl.Capability) error {
	if err := cmp.Or(structs.ValidateID("namespace", k.Namespace), structs.ValidateName("the variable's path", k.Path)); err != nil {
		return err
	}
	if !c.Rights.AllowsVariable(k, wanted) {
		return rest.Denied("this needs %s on the variable %.140q in namespace %.140q", wanted, k.Path, k.Namespace)
	}
	return nil
}

func getVariable(c *rest.Call, snap *state.Snapshot) (any, error) {
	k := keyOf(c)
	if err := require(c, k, acl.ReadVariable); err != nil {
		return nil, err
	}
	v := snap.Variable(k)
	if v == nil {
		return nil, rest.NotFound("variable", k.Path)
	}
	v, err := c.Server.Variables.Open(v)
	if err != nil {
		return nil, err
	}
	return view(c, v), nil
}

func checkOf(c *rest.Call) (*uint64, error) {
	index, err := c.Params.Number("cas")
	if !c.Params.Has("cas") {
		return nil, nil //nolint:nilnil // there is no check
	}
	return new(uint64(index)), err
}

func putVariable(c *rest.Call) (any, error) {
	var given struct {
		api.Variable
		Lock *struct{}
	}
	if c.Params.Has("lock-acquire") || c.Params.Has("lock-release") || c.Params.Has("lock-renew") {
		return nil, errNoLocks
	}
	check, err := checkOf(c)
	if err = cmp.Or(err, c.Decode(&given)); err != nil {
		return nil, err
	}
	v := &structs.Variable{Namespace: cmp.Or(given.Namespace, c.Namespace()), Path: keyOf(c).Path, Items: given.Items}
	switch path := strings.Trim(given.Path, "/"); {
	case given.Lock != nil:
		return nil, errNoLocks
	case path != "" && path != v.Path:
		return nil, rest.Invalid("Path is %.140q in the body but %.140q in the URL", path, v.Path)
	}
	if err := require(c, v.Key(), acl.WriteVariable); err != nil {
		return nil, err
	}
	written, err := c.Server.Variables.Put(c.Context, v, check)
	if err != nil {
		return nil, withConflict(c, v.Key(), err)
	}
	c.SetIndex(written.ModifyIndex)
	return view(c, written), nil
}

var errNoLocks = rest.Invalid("locks on variables are not supported")

func deleteVariable(c *rest.Call) (any, error) {
	check, err := checkOf(c)
	if err = cmp.Or(err, require(c, keyOf(c), acl.DestroyVariable)); err != nil {
		return nil, err
	}
	index, err := c.Server.Variables.Delete(c.Context, keyOf(c), check)
	return c.Wrote(index, withConflict(c, keyOf(c), err))
}

// withConflict answers a failed check with the variable as it is, which is what Nomad's tools read there.
func withConflict(c *rest.Call, k structs.VariableKey, err error) error {
	if errs.ClassOf(err) != errs.Stale {
		return err
	}
	found := &api.Variable{Namespace: k.Namespace, Path: k.Path}
	if v := c.Snapshot().Variable(k); v != nil {
		found = stub(v)
		if opened, err := c.Server.Variables.Open(v); err == nil {
			found = view(c, opened)
		}
	}
	body, _ := json.Marshal(found) // it is only text and numbers
	return &rest.SecretError{Status: http.StatusConflict, Body: body, Cause: err}
}
