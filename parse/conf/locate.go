package conf

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs/errs"
)

// Locate puts a file and a line before each error that err holds. They were
// found in a struct of type t after v had been decoded into it. The line is that
// of the key that a errs.KeyError names, or else of the nearest block around it.
func (d Decoder) Locate(v *Value, t reflect.Type, err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var located []error
		for _, one := range joined.Unwrap() {
			located = append(located, d.Locate(v, t, one))
		}
		return errors.Join(located...)
	}
	path := errs.PathOf(err)
	pos, depth := d.Follow(v, t, path)
	found := depth == len(path)
	// A block such as update is inherited, so its key may stand further out.
	for i := len(path) - 3; !found && i >= 0 && path[i].Label != ""; i-- {
		if outer, depth := d.Follow(v, t, slices.Concat(path[:i], path[len(path)-2:])); depth == i+2 {
			pos, found = outer, true
		}
	}
	return fmt.Errorf("%s: %w", pos, err)
}

// Follow goes as far along the path as the file does, and returns where it got to and in how many steps.
func (d Decoder) Follow(v *Value, t reflect.Type, path errs.Path) (Pos, int) {
	pos, here := v.Pos, []Field{{Value: v}}
	for depth, step := range path {
		name, inner := d.keyOf(t, step.Name)
		here = slices.DeleteFunc(inside(here), func(f Field) bool { return !strings.EqualFold(f.Key, name) || f.Value.Kind == Null })
		if len(here) == 0 {
			return pos, depth
		}
		here, t = d.pick(here, inner, step), inner
		pos = here[0].Pos
	}
	return pos, len(path)
}

// keyOf returns what the file calls a key of t, and the key's type. That is nil where the keys are the user's own.
func (d Decoder) keyOf(t reflect.Type, name string) (string, reflect.Type) {
	if t = blockOf(t); t == nil {
		return name, nil
	}
	k, ok := schemaOf(t, false).find(name, false)
	if !ok {
		return name, nil
	}
	return d.nameOf(t, k.index), t.FieldByIndex(k.index).Type
}

func (d Decoder) nameOf(t reflect.Type, index []int) string {
	for _, k := range schemaOf(t, d.APINames).keys {
		if slices.Equal(k.index, index) {
			return k.name
		}
	}
	return ""
}

// blockOf returns the struct that t, which may be nil, is or holds many of, or nil.
func blockOf(t reflect.Type) reflect.Type {
	switch {
	case t == nil:
		return nil
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		return structOf(t.Elem())
	}
	return structOf(t)
}

// inside returns the fields of the blocks.
func inside(blocks []Field) (fields []Field) {
	for _, block := range blocks {
		bodies, _ := block.Value.Objects()
		for _, body := range bodies {
			fields = append(fields, body.Fields...)
		}
	}
	return fields
}

// pick returns the one of the blocks that the step means or, if it cannot tell, all of them.
func (d Decoder) pick(fields []Field, t reflect.Type, step errs.Key) []Field {
	if step.Nth == 0 && (step.Label == "" || blockOf(t) == nil) {
		return fields
	}
	// Of two with one label, it is the second that is at fault.
	for i, block := range slices.Backward(d.each(fields, t)) {
		if i+1 == step.Nth || step.Label != "" && block.Key == step.Label {
			return []Field{block}
		}
	}
	return fields
}

// each returns the blocks that the fields hold one by one, with their labels for keys.
func (d Decoder) each(fields []Field, t reflect.Type) (blocks []Field) {
	var label []int
	if blockOf(t) != nil {
		label = schemaOf(blockOf(t), false).label
	}
	for _, f := range fields {
		if t != nil && t.Kind() == reflect.Map || label != nil && !d.APINames {
			blocks = append(blocks, inside([]Field{{Value: f.nested()}})...)
			continue
		}
		bodies, _ := f.Value.Objects()
		for _, body := range bodies {
			block := Field{Pos: body.Pos, Value: body}
			if label != nil {
				block.Key = cmp.Or(body.GetAnyCase(d.nameOf(blockOf(t), label)), &Value{}).Text
			}
			blocks = append(blocks, block)
		}
	}
	return blocks
}
