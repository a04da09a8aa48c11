package jobspec

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

// variable is a declared input of the file.
type variable struct {
	name        string
	pos         conf.Pos
	kind        cty.Type
	defaults    *typeexpr.Defaults
	validations []*hclsyntax.Block
	isSet       bool
	value       cty.Value
}

type variables map[string]*variable

func (v *variable) set(value cty.Value, from conf.Pos) error {
	if strings.Contains(typeexpr.TypeString(v.kind), "number") && holdsHugeNumber(value) {
		return from.Errorf("variable %q holds a number that is too large", v.name)
	}
	if v.defaults != nil {
		value = v.defaults.Apply(value)
	}
	converted, err := convert.Convert(value, v.kind)
	if err != nil {
		return from.Errorf("variable %q must be of type %s: %v", v.name, typeexpr.TypeString(v.kind), err)
	}
	v.value, v.isSet = converted, true
	return nil
}

func (vs variables) find(name string, from conf.Pos) (*variable, error) {
	if v := vs[name]; v != nil {
		return v, nil
	}
	return nil, from.Errorf("the job declares no variable %s%s", errs.Quote(name), conf.DidYouMean(name, slices.Collect(maps.Keys(vs))))
}

func (e *evaluator) setVariables(body *hclsyntax.Body) error {
	vs, err := e.declareVariables(body)
	if err != nil {
		return err
	}
	if err := e.readInputs(vs); err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(vs))
	values := map[string]cty.Value{}
	for _, name := range names {
		if !vs[name].isSet {
			return vs[name].pos.Errorf("variable %q has no value: give it a default, or pass -var %s=…", name, name)
		}
		values[name] = vs[name].value
	}
	e.scope.Variables["var"] = cty.ObjectVal(values)
	for _, name := range names {
		for _, rule := range vs[name].validations {
			if err := e.validate(name, rule); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *evaluator) declareVariables(body *hclsyntax.Body) (variables, error) {
	blocks := blocksOf(body, "variable")
	// variables { a = 1 } is short for variable "a" { default = 1 }.
	for _, block := range blocksOf(body, "variables") {
		if err := onlyAttributes(block.Body, "variables"); err != nil {
			return nil, err
		}
		for _, attribute := range attributesOf(block.Body) {
			long := &hclsyntax.Body{Attributes: hclsyntax.Attributes{"default": attribute}}
			blocks = append(blocks, &hclsyntax.Block{Labels: []string{attribute.Name}, TypeRange: attribute.NameRange, Body: long})
		}
	}
	vs := variables{}
	for _, block := range blocks {
		v, err := e.declare(block)
		if err != nil {
			return nil, err
		}
		if vs[v.name] != nil {
			return nil, v.pos.Errorf("variable %q is declared twice", v.name)
		}
		vs[v.name] = v
	}
	return vs, nil
}

func (e *evaluator) declare(block *hclsyntax.Block) (*variable, error) {
	pos := posOf(block.TypeRange)
	if len(block.Labels) != 1 {
		return nil, pos.Errorf(`variable needs one name, as in variable "name" { … }`)
	}
	if err := onlyKeys(block.Body, "in variable", []string{"default", "description", "sensitive", "type"}, []string{"validation"}); err != nil {
		return nil, err
	}
	v := &variable{name: block.Labels[0], pos: pos, kind: cty.DynamicPseudoType, validations: block.Body.Blocks}
	if given := block.Body.Attributes["type"]; given != nil {
		kind, defaults, diags := typeexpr.TypeConstraintWithDefaults(given.Expr)
		if err := firstError(diags, given.SrcRange, "type"); err != nil {
			return nil, err
		}
		v.kind, v.defaults = kind, defaults
	}
	given := block.Body.Attributes["default"]
	if given == nil {
		return v, nil
	}
	value, err := e.value(given, e.scope)
	if err != nil {
		return nil, err
	}
	if block.Body.Attributes["type"] == nil && value.Type().IsPrimitiveType() {
		v.kind = value.Type()
	}
	return v, v.set(value, posOf(given.NameRange))
}

func (e *evaluator) validate(name string, rule *hclsyntax.Block) error {
	field, err := e.block(rule.Type, nil, rule, e.scope)
	if err != nil {
		return err
	}
	var result struct {
		Condition bool   `hcl:"condition,required"`
		Message   string `hcl:"error_message,required"`
	}
	if _, err := (conf.Decoder{}).Decode(field.Value, &result); err != nil {
		return err
	}
	if !result.Condition {
		return field.Pos.Errorf("variable %q: %s", name, result.Message)
	}
	return nil
}
