// Package conf is what the file parsers share: it turns bytes into text, HCL1
// and JSON into a tree of values that know their lines, and such a tree into
// tagged structs. Every error names a file and a line and is
// errs.Invalid, and no input makes it panic or recurse without bound.
package conf

import (
	"fmt"
	"strings"

	"github.com/pannier-io/pannier/structs/errs"
)

// MaxDepth is how deep blocks, lists and expressions may nest.
const MaxDepth = 64

// Pos is a line of a file or, with no line, another source such as a flag.
type Pos struct {
	File string
	Line int
}

func (p Pos) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Errorf returns an error about the line.
func (p Pos) Errorf(format string, args ...any) error {
	return errs.Errorf(errs.Invalid, "%s: %s", p, fmt.Sprintf(format, args...))
}

// TooDeep returns the error for nesting beyond MaxDepth.
func (p Pos) TooDeep() error {
	return p.Errorf("nested more than %d levels deep", MaxDepth)
}

// Kind is the form of a Value, in the words that errors use.
type Kind string

// The kinds of Value.
const (
	Null   Kind = "null"
	String Kind = "text"
	Number Kind = "a number"
	Bool   Kind = "true or false"
	List   Kind = "a list"
	Object Kind = "a block"
)

// Value is a part of a file, whatever the file's syntax.
type Value struct {
	Kind Kind
	Pos  Pos
	// Text is a string's content, or a number or bool as it was written.
	Text   string
	Items  []*Value
	Fields []Field
}

// Field is an attribute or a block of an Object. Keys may repeat.
type Field struct {
	Key    string
	Pos    Pos
	Block  bool
	Labels []string
	Value  *Value
}

// Get returns the value of the object's last field with the key, or nil.
func (v *Value) Get(key string) *Value {
	var found *Value
	for _, f := range v.Fields {
		if f.Key == key {
			found = f.Value
		}
	}
	return found
}

// GetAnyCase returns the value of the object's first field with the key in any letter case, or nil.
func (v *Value) GetAnyCase(key string) *Value {
	for _, f := range v.Fields {
		if strings.EqualFold(f.Key, key) {
			return f.Value
		}
	}
	return nil
}

// Objects returns the bodies of a block, which may be written as an object or
// as a list of them. It reports false for any other value.
func (v *Value) Objects() ([]*Value, bool) {
	if v.Kind == Object {
		return []*Value{v}, true
	}
	for _, item := range v.Items {
		if item.Kind != Object {
			return nil, false
		}
	}
	return v.Items, v.Kind == List
}

// nested returns the field's value with each label as one more level of keys,
// which is how JSON writes labels.
func (f Field) nested() *Value {
	if len(f.Labels) == 0 {
		return f.Value
	}
	inner := Field{Key: f.Labels[0], Pos: f.Pos, Block: true, Labels: f.Labels[1:], Value: f.Value}
	return &Value{Kind: Object, Pos: f.Pos, Fields: []Field{inner}}
}

func (v *Value) isScalar() bool {
	return v.Kind == String || v.Kind == Number || v.Kind == Bool
}

func (v *Value) isZero() bool {
	switch v.Kind {
	case Number:
		return v.Text == "0"
	case Bool:
		return v.Text == "false"
	}
	return v.Text == "" && len(v.Items) == 0 && len(v.Fields) == 0
}
