package taskenv

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/pannier-io/pannier/structs/tmpl"
	"github.com/pannier-io/pannier/structs/workload"
)

// Lookup returns a variable, or a property of the node such as "attr.kernel.name".
func (e Env) Lookup(name string) (string, bool) {
	if value, ok := e.Vars[name]; ok {
		return value, true
	}
	if name == "node.region" {
		return e.region, true
	}
	written := "${" + name + "}"
	if value, ok := workload.ResolveOn(e.node, written); ok && value != written {
		return value, true
	}
	return "", false
}

// All returns everything that Lookup knows.
func (e Env) All() map[string]string {
	all := map[string]string{}
	for key, value := range e.node.Info.Attributes {
		all["attr."+key] = value
	}
	for key, value := range e.node.Info.Meta {
		all["meta."+key] = value
	}
	for _, name := range []string{"node.region", "node.unique.id", "node.unique.name", "node.datacenter", "node.class", "node.pool"} {
		all[name], _ = e.Lookup(name)
	}
	maps.Copy(all, e.Vars)
	return all
}

// Replace returns the text with each ${name} that it knows replaced, once. Check Err after the last call.
func (e Env) Replace(text string) string { return tmpl.Replace(text, e.lookupWithinLimit) }

// ReplaceEach does as Replace in each text.
func (e Env) ReplaceEach(texts []string) (replaced []string) {
	for _, text := range texts {
		replaced = append(replaced, e.Replace(text))
	}
	return replaced
}

// ReplaceAll does as Replace in each key and value.
func (e Env) ReplaceAll(pairs map[string]string) map[string]string {
	replaced := make(map[string]string, len(pairs))
	for key, value := range pairs {
		replaced[e.Replace(key)] = e.Replace(value)
	}
	return replaced
}

// ReplaceJSON does as Replace in every string of a document.
func (e Env) ReplaceJSON(document json.RawMessage) (json.RawMessage, error) {
	if len(document) == 0 {
		return document, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, fmt.Errorf("read the task's config: %w", err)
	}
	return json.Marshal(e.replaceTree(tree))
}

func (e Env) replaceTree(tree any) any {
	switch node := tree.(type) {
	case string:
		return e.Replace(node)
	case []any:
		for i := range node {
			node[i] = e.replaceTree(node[i])
		}
	case map[string]any:
		replaced := make(map[string]any, len(node))
		for key, value := range node {
			replaced[e.Replace(key)] = e.replaceTree(value)
		}
		return replaced
	}
	return tree
}
