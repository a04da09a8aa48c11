package jobspec

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

// meteredExpr is an expression that pays for its result from the budget, and that
// stands for itself if it is a reference that only a node can resolve.
type meteredExpr struct {
	hclsyntax.Expression
	budget *budget
	source []byte
	// operand is set if the result is about to be read as a number.
	operand bool
	// envValue is set for a whole value in an env block, where Nomad's files get by with a bare name for "${name}".
	envValue bool
}

// instrument puts a meteredExpr around every expression in the body, since the
// library has no hook for either purpose.
func (e *evaluator) instrument(body *hclsyntax.Body, source []byte) {
	var nodes []hclsyntax.Node
	inEnv := map[*hclsyntax.Attribute]bool{}
	_ = hclsyntax.VisitAll(body, func(node hclsyntax.Node) hcl.Diagnostics {
		nodes = append(nodes, node)
		if block, ok := node.(*hclsyntax.Block); ok && block.Type == "env" {
			for _, attribute := range block.Body.Attributes {
				inEnv[attribute] = true
			}
		}
		return nil
	})
	for _, node := range nodes {
		attribute, _ := node.(*hclsyntax.Attribute)
		for _, slot := range childrenOf(node) {
			*slot = &meteredExpr{Expression: *slot, budget: &e.budget, source: source, operand: takesNumbers(node), envValue: inEnv[attribute]}
		}
	}
}

// childrenOf returns the places in which a node holds expressions.
func childrenOf(node hclsyntax.Node) []*hclsyntax.Expression {
	v := reflect.ValueOf(node)
	if v.Kind() != reflect.Pointer {
		return nil
	}
	var slots []*hclsyntax.Expression
	for field, value := range v.Elem().Fields() {
		if !field.IsExported() {
			continue
		}
		switch child := value.Addr().Interface().(type) {
		case *hclsyntax.Expression:
			slots = append(slots, child)
		case *[]hclsyntax.Expression:
			for i := range *child {
				slots = append(slots, &(*child)[i])
			}
		case *[]hclsyntax.ObjectConsItem:
			for i := range *child {
				slots = append(slots, &(*child)[i].KeyExpr, &(*child)[i].ValueExpr)
			}
		}
	}
	return slices.DeleteFunc(slots, func(slot *hclsyntax.Expression) bool { return *slot == nil })
}

func takesNumbers(node hclsyntax.Node) bool {
	switch node := node.(type) {
	case *hclsyntax.BinaryOpExpr:
		return node.Op.Type == cty.Number
	case *hclsyntax.FunctionCallExpr:
		return slices.Contains([]string{"ceil", "convert", "floor", "range"}, node.Name)
	}
	return false
}

// UnwrapExpression lets the library see keywords and type expressions.
func (w *meteredExpr) UnwrapExpression() hcl.Expression { return w.Expression }

// Value implements hcl.Expression.
func (w *meteredExpr) Value(scope *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if !w.budget.spent() {
		v, diags := w.evaluate(scope)
		if w.budget.spend(diagnosticCost*len(diags)) && w.budget.spendOnValue(v) && (!w.operand || !holdsHugeNumber(v)) {
			return v, diags
		}
		w.budget.spend(totalBudget)
	}
	return w.fail("too much to compute")
}

func (w *meteredExpr) fail(summary string) (cty.Value, hcl.Diagnostics) {
	return cty.DynamicVal, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Subject: w.Range().Ptr()}}
}

func (w *meteredExpr) evaluate(scope *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	reference, ok := w.Expression.(*hclsyntax.ScopeTraversalExpr)
	if !ok {
		return w.Expression.Value(scope)
	}
	root, member := reference.Traversal.RootName(), memberName(reference.Traversal)
	value, defined := lookup(scope, root)
	switch {
	case !defined:
		return w.undefined(root, member)
	case (root == "var" || root == "local") && member != "" && value.Type().IsObjectType() && !value.Type().HasAttribute(member):
		names := slices.Collect(maps.Keys(value.Type().AttributeTypes()))
		w.budget.spend(blockCost * len(names))
		return w.fail("there is no " + errs.Quote(root+"."+member) + conf.DidYouMean(member, names))
	}
	return reference.Value(scope)
}

func lookup(scope *hcl.EvalContext, name string) (cty.Value, bool) {
	for ; scope != nil; scope = scope.Parent() {
		if v, ok := scope.Variables[name]; ok {
			return v, true
		}
	}
	return cty.NilVal, false
}

// undefined keeps a reference for the node to resolve, unless it is plainly a slip.
func (w *meteredExpr) undefined(root, member string) (cty.Value, hcl.Diagnostics) {
	r := w.Range()
	text := string(r.SliceBytes(w.source))
	interpolated := bytes.HasSuffix(bytes.TrimRight(w.source[:r.Start.Byte], " \t\n~"), []byte("${"))
	ofNode := member != "" && slices.Contains([]string{"node", "attr", "meta", "env"}, root) || strings.HasPrefix(root, "NOMAD_")
	switch {
	case member != "" && slices.Contains([]string{"vars", "variable", "variables"}, root):
		return w.fail("unknown name " + errs.Quote(root) + `; did you mean "var"?`)
	case member != "" && root == "locals":
		return w.fail(`unknown name "locals"; did you mean "local"?`)
	case interpolated || ofNode || w.envValue && member == "":
		return cty.StringVal("${" + text + "}"), nil
	}
	return w.fail("unknown name " + errs.Quote(root) + "; text needs double quotes")
}
