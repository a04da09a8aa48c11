package rest

import (
	"reflect"

	"github.com/hashicorp/go-bexpr"
	"github.com/hashicorp/go-bexpr/grammar"
)

const (
	maxFilterSize = 4096
	// maxFilterSteps bounds the parser, whose work doubles with each level of brackets.
	maxFilterSteps = 1 << 20
)

// A filter keeps the rows of a list that fit a go-bexpr expression. A nil one keeps all.
type filter struct {
	evaluator *bexpr.Evaluator
	fields    []reflect.StructField
	weight    weight
	// cost is that of the present row so far.
	cost int
}

func newFilter(expression string) (*filter, error) {
	if expression == "" {
		return nil, nil
	}
	if len(expression) > maxFilterSize {
		return nil, Invalid("the filter is %d bytes long; the limit is %d", len(expression), maxFilterSize)
	}
	f := &filter{}
	// The evaluator keeps its own tree to itself.
	tree, err := grammar.Parse("", []byte(expression), grammar.MaxExpressions(maxFilterSteps))
	if err == nil {
		err = f.weight.add(tree.(grammar.Expression))
	}
	if err == nil {
		f.evaluator, err = bexpr.CreateEvaluator(expression, bexpr.WithMaxExpressions(maxFilterSteps), bexpr.WithHookFn(f.pay))
	}
	if err != nil {
		return nil, Invalid("the filter cannot be read: %v", err)
	}
	return f, nil
}

// pay sees each value that the filter reads. The library ends with an error if it gets none back.
func (f *filter) pay(value reflect.Value) reflect.Value {
	if f.cost += f.weight.costOf(value); f.cost > maxRowCost {
		return reflect.Value{}
	}
	return value
}

// keeps judges a pointer to a struct. All rows are of one type.
func (f *filter) keeps(row any) (kept bool, err error) {
	if f == nil {
		return true, nil
	}
	defer func() {
		// The library panics on some operators, such as "is empty" on a number.
		if recover() != nil {
			kept, err = false, Invalid("the filter uses an operator that does not fit its field")
		}
	}()
	f.cost = 0
	switch kept, err = f.evaluator.Evaluate(f.flatten(reflect.ValueOf(row).Elem())); {
	case f.cost > maxRowCost:
		return false, Invalid("the filter takes too much work for one row: use shorter patterns, and fewer loops inside loops")
	case err != nil:
		return false, Invalid("the filter does not fit: %v", err)
	}
	return kept, nil
}

// flatten lifts embedded fields, as JSON does, and reads an absent object as an empty one.
func (f *filter) flatten(row reflect.Value) map[string]any {
	if f.fields == nil {
		f.fields = reflect.VisibleFields(row.Type())
	}
	flat := make(map[string]any, len(f.fields))
	for _, field := range f.fields {
		value := row.FieldByIndex(field.Index)
		if value.Kind() == reflect.Pointer && value.IsNil() {
			value = reflect.Zero(field.Type.Elem())
		}
		if !field.Anonymous {
			flat[field.Name] = value.Interface()
		}
	}
	return flat
}
