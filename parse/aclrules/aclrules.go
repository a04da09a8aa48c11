// Package aclrules reads the rules of an ACL policy.
package aclrules

import (
	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

const maxRulesSize = 64 << 10

// Parse reads a policy's text, in HCL1 or JSON.
func Parse(rules string) (*acl.Rules, []string, error) {
	if len(rules) > maxRulesSize {
		return nil, nil, errs.Errorf(errs.Invalid, "Rules is %d bytes long; the limit is %d", len(rules), maxRulesSize)
	}
	root, err := conf.Parse("Rules", []byte(rules))
	if err != nil {
		return nil, nil, err
	}
	if len(root.Fields) == 0 {
		return nil, nil, errs.Errorf(errs.Invalid, "Rules is empty")
	}
	for i, field := range root.Fields {
		if field.Key == "namespace" && field.Block && len(field.Labels) == 0 {
			root.Fields[i].Labels = []string{structs.DefaultNamespace}
		}
	}
	var policy acl.Rules
	decoder := conf.Decoder{Inapplicable: map[string][]string{"": {"quota", "node_pool", "sentinel"}, "namespace": {"variables"}}}
	ignored, err := decoder.Decode(root, &policy)
	if err != nil {
		return nil, nil, err
	}
	idle, err := policy.Validate()
	return &policy, append(ignored, idle...), err
}
