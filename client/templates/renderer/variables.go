package renderer

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/hashicorp/consul-template/dependency"

	"github.com/pannier-io/pannier/structs"
)

// libraryForm calls one of consul-template's constructors, whose argument is a type of Nomad's SDK with the fields of its JSON.
func libraryForm[Given, Made any](construct func(*Given) Made, v *structs.Variable) Made {
	text, _ := json.Marshal(struct { // it is only text and numbers
		Namespace, Path          string
		Items                    map[string]string
		CreateIndex, ModifyIndex uint64
		CreateTime, ModifyTime   int64
	}{v.Namespace, v.Path, v.Items, v.CreateIndex, v.ModifyIndex, v.CreatedAt.UnixNano(), v.ModifiedAt.UnixNano()})
	given := new(Given)
	_ = json.Unmarshal(text, given)
	return construct(given)
}

// variable returns nil if there is none, and with await has the template wait for one.
func (r *reading) variable(namespace, path string, await bool) *structs.Variable {
	value, known := r.get(OneVariable, namespace, path)
	if len(value.Variables) > 0 {
		return value.Variables[0]
	}
	if known && await {
		r.await("variable %q, which does not exist", path)
	}
	return nil
}

func (r *reading) queriedVariable(query string, await bool) (v *structs.Variable, err error) {
	parts, err := r.parts(dependency.NVGetQueryRe, strings.Trim(strings.TrimSpace(query), "/"))
	if parts["path"] != "" {
		v = r.variable(parts["namespace"], parts["path"], await)
	}
	return v, err
}

func (r *reading) nomadVar(query string) (items *dependency.NomadVarItems, err error) {
	v, err := r.queriedVariable(query, true)
	if v != nil {
		items = &libraryForm(dependency.NewNomadVariable, v).Items
	}
	return items, err
}

func (r *reading) nomadVarExists(query string) (bool, error) {
	v, err := r.queriedVariable(query, false)
	return v != nil, err
}

func (r *reading) nomadVarList(awaitSome bool) func(...string) ([]*dependency.NomadVarMeta, error) {
	return func(query ...string) (listed []*dependency.NomadVarMeta, _ error) {
		parts, err := r.parts(dependency.NVListQueryRe, strings.Join(query, ""))
		if err != nil {
			return nil, err
		}
		value, known := r.get(VariablesByPrefix, parts["namespace"], parts["prefix"])
		for _, v := range value.Variables {
			listed = append(listed, libraryForm(dependency.NewNomadVarMeta, v))
		}
		if known && awaitSome && len(listed) == 0 {
			r.await("a variable under %q", parts["prefix"])
		}
		return listed, nil
	}
}

// lookUpKey reads the variable that stands in for one of Consul's keys.
func (r *reading) lookUpKey(query string, await bool) (value string, found bool, _ error) {
	parts, err := r.parts(dependency.KVGetQueryRe, query)
	if parts["key"] == "" {
		return "", false, err
	}
	if v := r.variable("", structs.KeyVariables+parts["key"], await); v != nil {
		if value, found = v.Items[structs.KeyItem]; !found && await {
			r.await("variable %q to have the item %q", v.Path, structs.KeyItem)
		}
	}
	return value, found, nil
}

func (r *reading) key(query string) (string, error) {
	value, _, err := r.lookUpKey(query, true)
	return value, err
}

func (r *reading) keyExists(query string) (bool, error) {
	_, found, err := r.lookUpKey(query, false)
	return found, err
}

func (r *reading) keyOrDefault(query, fallback string) (string, error) {
	value, _, err := r.lookUpKey(query, false)
	return cmp.Or(value, fallback), err
}

func (r *reading) keys(deep, awaitSome bool) func(string) ([]*dependency.KeyPair, error) {
	return func(query string) (pairs []*dependency.KeyPair, _ error) {
		parts, err := r.parts(dependency.KVListQueryRe, query)
		if err != nil || query == "" {
			return nil, err
		}
		prefix := structs.KeyVariables + strings.TrimPrefix(parts["prefix"], "/")
		value, known := r.get(VariablesByPrefix, "", prefix)
		for _, v := range value.Variables {
			key := strings.TrimLeft(strings.TrimPrefix(v.Path, prefix), "/")
			if text, found := v.Items[structs.KeyItem]; found && key != "" && (deep || !strings.Contains(key, "/")) {
				pairs = append(pairs, &dependency.KeyPair{
					Path: strings.TrimPrefix(v.Path, structs.KeyVariables), Key: key, Value: text, CreateIndex: v.CreateIndex, ModifyIndex: v.ModifyIndex,
				})
			}
		}
		if known && awaitSome && len(pairs) == 0 {
			r.await("a variable under %q", prefix)
		}
		return pairs, nil
	}
}
