package jobspec

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

// local is one attribute of a locals block, and the locals that it refers to.
type local struct {
	attribute *hclsyntax.Attribute
	needs     []string
	started   bool
	done      bool
	value     cty.Value
}

func declareLocals(body *hclsyntax.Body) (map[string]*local, error) {
	locals := map[string]*local{}
	for _, block := range blocksOf(body, "locals") {
		if err := onlyAttributes(block.Body, "locals"); err != nil {
			return nil, err
		}
		for _, attribute := range attributesOf(block.Body) {
			if locals[attribute.Name] != nil {
				return nil, posOf(attribute.NameRange).Errorf("local %q is given twice", attribute.Name)
			}
			locals[attribute.Name] = &local{attribute: attribute, needs: localsIn(attribute.Expr)}
		}
	}
	return locals, nil
}

func onlyAttributes(body *hclsyntax.Body, where string) error {
	if len(body.Blocks) > 0 {
		return posOf(body.Blocks[0].TypeRange).Errorf("%s in %s must be written with =", errs.Quote(body.Blocks[0].Type), where)
	}
	return nil
}

func localsIn(expr hclsyntax.Expression) []string {
	var names []string
	for _, traversal := range expr.Variables() {
		if traversal.RootName() == "local" {
			names = append(names, memberName(traversal))
		}
	}
	return names
}

// memberName returns the x of root.x or root["x"], or "".
func memberName(traversal hcl.Traversal) string {
	if len(traversal) < 2 {
		return ""
	}
	switch step := traversal[1].(type) {
	case hcl.TraverseAttr:
		return step.Name
	case hcl.TraverseIndex:
		if step.Key.Type() == cty.String {
			return step.Key.AsString()
		}
	}
	return ""
}

func (e *evaluator) setLocals(locals map[string]*local) error {
	values := map[string]cty.Value{}
	for _, name := range slices.Sorted(maps.Keys(locals)) {
		if err := e.resolve(locals[name], locals); err != nil {
			return err
		}
		values[name] = locals[name].value
	}
	e.scope.Variables["local"] = cty.ObjectVal(values)
	return nil
}

// resolve evaluates a local after those that it needs.
func (e *evaluator) resolve(l *local, locals map[string]*local) (err error) {
	if l.done {
		return nil
	}
	if l.started {
		return posOf(l.attribute.NameRange).Errorf("local %q depends on itself", l.attribute.Name)
	}
	l.started = true
	needed := map[string]cty.Value{}
	for _, name := range l.needs {
		other := locals[name]
		if other == nil {
			hint := conf.DidYouMean(name, slices.Collect(maps.Keys(locals)))
			return posOf(l.attribute.NameRange).Errorf("%s: there is no local %s%s", l.attribute.Name, errs.Quote(name), hint)
		}
		if err := e.resolve(other, locals); err != nil {
			return err
		}
		needed[name] = other.value
	}
	scope := e.scope.NewChild()
	scope.Variables = map[string]cty.Value{"local": cty.ObjectVal(needed)}
	l.value, err = e.value(l.attribute, scope)
	l.done = true
	return err
}
