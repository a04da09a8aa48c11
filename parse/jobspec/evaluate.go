package jobspec

import (
	"path/filepath"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

// evaluator resolves one file's variables, functions and dynamic blocks.
type evaluator struct {
	options Options
	budget  budget
	scope   *hcl.EvalContext
}

// evaluate returns an object whose one field is the file's job block.
func evaluate(filename string, text []byte, options Options) (root *conf.Value, err error) {
	// The expression library panics on some odd values, such as infinity minus infinity.
	defer func() {
		if r := recover(); r != nil {
			root, err = nil, errs.Errorf(errs.Invalid, "%s: an expression cannot be evaluated: %v", filename, r)
		}
	}()
	body, err := parseBody(filename, text)
	if err != nil {
		return nil, err
	}
	job, err := findJobBlock(filename, body)
	if err != nil {
		return nil, err
	}
	locals, err := declareLocals(body)
	if err != nil {
		return nil, err
	}
	e := &evaluator{options: options, budget: budget{left: totalBudget}}
	e.scope = &hcl.EvalContext{
		Functions: e.functions(filepath.Dir(filename)),
		Variables: map[string]cty.Value{"var": cty.EmptyObjectVal, "local": cty.EmptyObjectVal},
	}
	e.instrument(body, text)
	if err := e.setVariables(body); err != nil {
		return nil, err
	}
	if err := e.setLocals(locals); err != nil {
		return nil, err
	}
	field, err := e.block(job.Type, job.Labels, job, e.scope)
	return &conf.Value{Kind: conf.Object, Pos: field.Pos, Fields: []conf.Field{field}}, err
}

func findJobBlock(filename string, body *hclsyntax.Body) (*hclsyntax.Block, error) {
	jobs := blocksOf(body, "job")
	if id := body.Attributes["plugin_id"]; id != nil && len(jobs) == 0 {
		return nil, posOf(id.NameRange).Errorf(`this is a volume spec, not a job file; use "pannier volume create"`)
	}
	if err := onlyKeys(body, "at the top level", nil, []string{"job", "locals", "variable", "variables"}); err != nil {
		return nil, err
	}
	switch len(jobs) {
	case 0:
		return nil, conf.Pos{File: filename, Line: 1}.Errorf("the file has no job block")
	case 1:
		return jobs[0], nil
	}
	return nil, posOf(jobs[1].TypeRange).Errorf("a file may hold only one job")
}

func (e *evaluator) value(attribute *hclsyntax.Attribute, scope *hcl.EvalContext) (cty.Value, error) {
	v, diags := attribute.Expr.Value(scope)
	if e.budget.spent() {
		return cty.NilVal, tooCostly(attribute.NameRange, attribute.Name)
	}
	if err := firstError(diags, attribute.SrcRange, attribute.Name); err != nil {
		return cty.NilVal, err
	}
	if !v.IsWhollyKnown() {
		return cty.NilVal, posOf(attribute.NameRange).Errorf("%s: the value cannot be worked out", attribute.Name)
	}
	return v, nil
}

// block evaluates the body of source as a block of the kind.
func (e *evaluator) block(kind string, labels []string, source *hclsyntax.Block, scope *hcl.EvalContext) (conf.Field, error) {
	pos := posOf(source.TypeRange)
	object := &conf.Value{Kind: conf.Object, Pos: pos}
	field := conf.Field{Key: kind, Pos: pos, Block: true, Labels: labels, Value: object}
	if len(labels) > conf.MaxDepth {
		return field, pos.TooDeep()
	}
	if !e.budget.spend(blockCost * (1 + len(labels) + len(source.Body.Attributes))) {
		return field, tooCostly(source.TypeRange, kind)
	}
	for _, attribute := range attributesOf(source.Body) {
		v, err := e.value(attribute, scope)
		if err != nil {
			return field, err
		}
		at := posOf(attribute.NameRange)
		object.Fields = append(object.Fields, conf.Field{Key: attribute.Name, Pos: at, Value: treeOf(v, at)})
	}
	for _, inner := range source.Body.Blocks {
		fields, err := e.expand(inner, scope)
		if err != nil {
			return field, err
		}
		object.Fields = append(object.Fields, fields...)
	}
	slices.SortStableFunc(object.Fields, func(a, b conf.Field) int { return a.Pos.Line - b.Pos.Line })
	return field, nil
}

func (e *evaluator) expand(block *hclsyntax.Block, scope *hcl.EvalContext) ([]conf.Field, error) {
	if block.Type == "dynamic" {
		return e.dynamic(block, scope)
	}
	field, err := e.block(block.Type, block.Labels, block, scope)
	return []conf.Field{field}, err
}

func treeOf(v cty.Value, pos conf.Pos) *conf.Value {
	tree := &conf.Value{Pos: pos}
	switch t := v.Type(); {
	case v.IsNull():
		tree.Kind = conf.Null
	case t == cty.String:
		tree.Kind, tree.Text = conf.String, v.AsString()
	case t == cty.Number:
		tree.Kind, tree.Text = conf.Number, v.AsBigFloat().Text('f', -1)
	case t == cty.Bool:
		tree.Kind, tree.Text = conf.Bool, strconv.FormatBool(v.True())
	case t.IsMapType() || t.IsObjectType():
		tree.Kind = conf.Object
		for key, item := range v.Elements() {
			tree.Fields = append(tree.Fields, conf.Field{Key: key.AsString(), Pos: pos, Value: treeOf(item, pos)})
		}
	default:
		tree.Kind = conf.List
		for _, item := range v.Elements() {
			tree.Items = append(tree.Items, treeOf(item, pos))
		}
	}
	return tree
}
