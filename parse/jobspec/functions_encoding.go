package jobspec

import (
	"errors"
	"math"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
	"go.yaml.in/yaml/v3"

	"github.com/pannier-io/pannier/parse/conf"
)

// jsonDecodeFunc checks the depth first, since the library recurses freely.
var jsonDecodeFunc = newFunc(cty.DynamicPseudoType, func(args []string) (cty.Value, error) {
	if _, err := conf.ParseJSON("text", []byte(`{"": `+args[0]+"}")); err != nil {
		return cty.NilVal, err
	}
	return stdlib.JSONDecode(cty.StringVal(args[0]))
}, "text")

var yamlDecodeFunc = newFunc(cty.DynamicPseudoType, func(args []string) (cty.Value, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(args[0]), &document); err != nil || len(document.Content) == 0 {
		return cty.NullVal(cty.DynamicPseudoType), err
	}
	return fromYAML(document.Content[0], &budget{left: maxValueCost}, 0)
}, "text")

// fromYAML has a budget because a few aliases can stand for any amount of data.
func fromYAML(node *yaml.Node, b *budget, depth int) (cty.Value, error) {
	if depth > conf.MaxDepth || !b.spend(valueCost+len(node.Value)) {
		return cty.NilVal, errors.New("the document is too large or too deep")
	}
	switch node.Kind {
	case yaml.AliasNode:
		return fromYAML(node.Alias, b, depth+1)
	case yaml.ScalarNode:
		return fromYAMLScalar(node)
	}
	items := make([]cty.Value, len(node.Content))
	for i, child := range node.Content {
		var err error
		if items[i], err = fromYAML(child, b, depth+1); err != nil {
			return cty.NilVal, err
		}
	}
	if node.Kind == yaml.SequenceNode {
		return cty.TupleVal(items), nil
	}
	members := map[string]cty.Value{}
	for i := 0; i+1 < len(items); i += 2 {
		key := node.Content[i]
		if key.Kind != yaml.ScalarNode || key.Tag == "!!merge" {
			return cty.NilVal, errors.New("only plain keys are supported")
		}
		members[key.Value] = items[i+1]
	}
	return cty.ObjectVal(members), nil
}

func fromYAMLScalar(node *yaml.Node) (cty.Value, error) {
	var decoded any
	err := node.Decode(&decoded)
	switch v := decoded.(type) {
	case nil:
		return cty.NullVal(cty.DynamicPseudoType), err
	case bool:
		return cty.BoolVal(v), nil
	case int:
		return cty.NumberIntVal(int64(v)), nil
	case float64:
		if !math.IsNaN(v) {
			return cty.NumberFloatVal(v), nil
		}
	}
	return cty.StringVal(node.Value), nil
}

var yamlEncodeFunc = function.New(&function.Spec{
	Params: []function.Parameter{{Name: "value", Type: cty.DynamicPseudoType, AllowNull: true, AllowDynamicType: true}},
	Type:   function.StaticReturnType(cty.String),
	Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		asJSON, err := stdlib.JSONEncode(args[0])
		if err != nil {
			return cty.NilVal, err
		}
		// JSON is YAML, and this way whole numbers stay whole.
		var plain any
		if err := yaml.Unmarshal([]byte(asJSON.AsString()), &plain); err != nil {
			return cty.NilVal, err
		}
		text, err := yaml.Marshal(plain)
		return cty.StringVal(string(text)), err
	},
})
