package rest

import (
	"reflect"

	"github.com/hashicorp/go-bexpr/grammar"

	"github.com/pannier-io/pannier/structs/pattern"
)

const (
	// maxRowCost bounds the work on one row, which "any" within "any" multiplies. A unit is about one byte compared.
	maxRowCost = 1 << 26
	// stepCost is that of one comparison, or of finding one value.
	stepCost = 64
)

// weight is what a filter may do with each value that it reads.
type weight struct {
	comparisons, patternSize int
	loops                    bool
}

func (w *weight) add(expression grammar.Expression) error {
	switch node := expression.(type) {
	case *grammar.UnaryExpression:
		return w.add(node.Operand)
	case *grammar.CollectionExpression:
		w.loops = true
		return w.add(node.Inner)
	case *grammar.BinaryExpression:
		if err := w.add(node.Left); err != nil {
			return err
		}
		return w.add(node.Right)
	case *grammar.MatchExpression:
		w.comparisons++
		if node.Operator == grammar.MatchMatches || node.Operator == grammar.MatchNotMatches {
			return w.addPattern(node.Value.Raw)
		}
	}
	return nil
}

func (w *weight) addPattern(expression string) error {
	size, err := pattern.Size(expression)
	if w.patternSize += size; err == nil && w.patternSize > pattern.MaxSize {
		return pattern.ErrTooLarge
	}
	return err
}

// costOf pays ahead for a loop over the value, as the library does not tell when it reads a key or an index.
func (w weight) costOf(value reflect.Value) int {
	if value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	cost := stepCost
	switch value.Kind() {
	case reflect.String:
		cost += value.Len() * (1 + w.patternSize)
	case reflect.Slice, reflect.Map:
		if w.loops {
			cost += value.Len()*stepCost*w.comparisons + keysLength(value)*w.patternSize
		}
	default:
	}
	return cost
}

func keysLength(collection reflect.Value) (length int) {
	if collection.Kind() == reflect.Map {
		for key := range collection.Seq() {
			length += len(key.String())
		}
	}
	return length
}
