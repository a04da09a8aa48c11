// Package aclrules reads the rules of an ACL policy. No deny is lost on the way.
package aclrules

import (
	"slices"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

const maxRulesSize = 64 << 10

// lacking lists, by the block that they stand in, Nomad's blocks about things that Pannier does not have.
var lacking = map[string][]string{"": {"quota", "sentinel"}}

// Parse reads the text of a policy that is to be stored, in HCL1 or JSON.
func Parse(rules string) (*acl.Rules, []string, error) {
	root, err := parse(rules)
	if err != nil {
		return nil, nil, err
	}
	policy, warnings, err := decode(root.Fields...)
	if err != nil {
		return nil, nil, err
	}
	return policy, warnings, refuseIdleDenies(root)
}

func parse(rules string) (*conf.Value, error) {
	if len(rules) > maxRulesSize {
		return nil, errs.Errorf(errs.Invalid, "Rules is %d bytes long; the limit is %d", len(rules), maxRulesSize)
	}
	root, err := conf.Parse("Rules", []byte(rules))
	if err != nil {
		return nil, err
	}
	if len(root.Fields) == 0 {
		return nil, errs.Errorf(errs.Invalid, "Rules is empty")
	}
	for i, field := range root.Fields {
		if field.Key == "namespace" && field.Block && len(field.Labels) == 0 {
			root.Fields[i].Labels = []string{structs.DefaultNamespace}
		}
	}
	return root, nil
}

func decode(fields ...conf.Field) (*acl.Rules, []string, error) {
	var policy acl.Rules
	ignored, err := conf.Decoder{Inapplicable: lacking, Final: acl.Deny}.Decode(&conf.Value{Kind: conf.Object, Fields: fields}, &policy)
	if err != nil {
		return nil, nil, err
	}
	idle, err := policy.Validate()
	return &policy, append(ignored, idle...), err
}

// refuseIdleDenies keeps a policy's author from relying on a deny that protects nothing.
func refuseIdleDenies(root *conf.Value) error {
	for _, f := range root.Fields {
		if slices.Contains(lacking[""], f.Key) && saysDeny(f.Value) {
			return f.Pos.Errorf("the deny in %q would protect nothing, as Pannier has no such thing: remove the block", f.Key)
		}
	}
	return nil
}

// eachRule gives each name that the field has a rule for a field of its own, with that label, as JSON has no labels.
// What has no name is left as it is.
func eachRule(f conf.Field) (rules []conf.Field) {
	if _, isBlock := f.Value.Objects(); len(f.Labels) > 0 || !isBlock {
		return []conf.Field{f}
	}
	for _, member := range keysOf(f) {
		rule := conf.Field{Key: f.Key, Pos: member.Pos, Value: member.Value}
		if _, isBlock := member.Value.Objects(); isBlock {
			rule.Labels = append([]string{member.Key}, member.Labels...)
		}
		rules = append(rules, rule)
	}
	return rules
}

// keysOf returns what stands in a block, below its first label.
func keysOf(f conf.Field) (keys []conf.Field) {
	if len(f.Labels) > 1 {
		return []conf.Field{{Key: f.Labels[1], Pos: f.Pos, Labels: f.Labels[2:], Value: f.Value}}
	}
	bodies, _ := f.Value.Objects()
	for _, body := range bodies {
		keys = append(keys, body.Fields...)
	}
	return keys
}

// saysDeny reports whether the word is anywhere in the value.
func saysDeny(v *conf.Value) bool {
	if v.Kind == conf.String {
		_, err := conf.OneOf(v.Text, acl.Deny)
		return err == nil
	}
	return slices.ContainsFunc(v.Items, saysDeny) || slices.ContainsFunc(v.Fields, func(f conf.Field) bool { return saysDeny(f.Value) })
}
