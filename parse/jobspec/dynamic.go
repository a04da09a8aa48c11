package jobspec

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/pannier-io/pannier/parse/conf"
)

// dynamic makes one block from the content block for each element of for_each.
// The library's dynblock needs a schema, which a driver's config does not have.
func (e *evaluator) dynamic(block *hclsyntax.Block, scope *hcl.EvalContext) ([]conf.Field, error) {
	if err := onlyKeys(block.Body, "in dynamic", []string{"for_each", "iterator", "labels"}, []string{"content"}); err != nil {
		return nil, err
	}
	forEach := block.Body.Attributes["for_each"]
	if len(block.Labels) != 1 || forEach == nil || len(block.Body.Blocks) != 1 {
		return nil, posOf(block.TypeRange).Errorf(`write a dynamic block as dynamic "kind" { for_each = …  content { … } }`)
	}
	kind := block.Labels[0]
	iterator := kind
	if given := block.Body.Attributes["iterator"]; given != nil {
		if iterator = hcl.ExprAsKeyword(given.Expr); iterator == "" {
			return nil, posOf(given.NameRange).Errorf("iterator must be a bare name")
		}
	}
	collection, err := e.value(forEach, scope)
	if err != nil {
		return nil, err
	}
	if collection.IsNull() || !collection.CanIterateElements() {
		return nil, posOf(forEach.NameRange).Errorf("for_each must be a list, set or map")
	}

	var fields []conf.Field
	for key, value := range collection.Elements() {
		inner := scope.NewChild()
		inner.Variables = map[string]cty.Value{iterator: cty.ObjectVal(map[string]cty.Value{"key": key, "value": value})}
		labels, err := e.labels(block.Body.Attributes["labels"], inner)
		if err != nil {
			return nil, err
		}
		field, err := e.block(kind, labels, block.Body.Blocks[0], inner)
		if err != nil {
			return nil, err
		}
		fields = append(fields, field)
	}
	return fields, nil
}

func (e *evaluator) labels(attribute *hclsyntax.Attribute, scope *hcl.EvalContext) ([]string, error) {
	if attribute == nil {
		return nil, nil
	}
	v, err := e.value(attribute, scope)
	if err != nil {
		return nil, err
	}
	pos := posOf(attribute.NameRange)
	var decoded struct {
		Labels []string `hcl:"labels"`
	}
	object := &conf.Value{Kind: conf.Object, Pos: pos, Fields: []conf.Field{{Key: "labels", Pos: pos, Value: treeOf(v, pos)}}}
	_, err = conf.Decoder{}.Decode(object, &decoded)
	return decoded.Labels, err
}
