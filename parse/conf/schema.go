package conf

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// key describes one field of a struct, as its tags give it.
type key struct {
	name     string
	index    []int
	required bool
	bytes    bool
	appends  bool
	signed   bool
	each     string
	oneOf    []string
}

// schema describes a struct.
type schema struct {
	keys []key
	// label is the index of the field that takes a block's label, or nil.
	label  []int
	remain bool
}

func schemaOf(t reflect.Type, apiNames bool) schema {
	var s schema
	for field := range t.Fields() {
		if field.Anonymous {
			s.embed(field.Index, schemaOf(field.Type, apiNames))
		} else {
			s.add(field, apiNames)
		}
	}
	return s
}

func (s *schema) embed(index []int, inner schema) {
	for _, k := range inner.keys {
		k.index = slices.Concat(index, k.index)
		s.keys = append(s.keys, k)
	}
}

func (s *schema) add(field reflect.StructField, apiNames bool) {
	name, rest, _ := strings.Cut(field.Tag.Get("hcl"), ",")
	if name == "-" {
		name = ""
	}
	options := strings.Split(rest, ",")
	s.remain = s.remain || slices.Contains(options, "remain")
	k := key{
		name:     name,
		index:    field.Index,
		required: slices.Contains(options, "required"),
		bytes:    slices.Contains(options, "bytes"),
		appends:  slices.Contains(options, "append"),
		signed:   slices.Contains(options, "signed"),
		oneOf:    strings.Fields(field.Tag.Get("oneof")),
	}
	if apiNames {
		jsonName, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		k.name = cmp.Or(jsonName, field.Name)
	} else {
		_, k.each, _ = strings.Cut(rest, "each=")
		if slices.Contains(options, "label") {
			s.label = field.Index
		}
	}
	if k.name != "" && field.IsExported() {
		s.keys = append(s.keys, k)
	}
}

func (s schema) find(name string, anyCase bool) (key, bool) {
	for _, k := range s.keys {
		if k.name == name || anyCase && strings.EqualFold(k.name, name) {
			return k, true
		}
	}
	return key{}, false
}

func (s schema) names() []string {
	names := make([]string, len(s.keys))
	for i, k := range s.keys {
		names[i] = k.name
	}
	return names
}

// structOf returns the struct that t is or points to, or nil.
func structOf(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	return t
}

// ensureAllocated follows a pointer, making its target if there is none.
func ensureAllocated(v reflect.Value) reflect.Value {
	if v.Kind() != reflect.Pointer {
		return v
	}
	if v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return v.Elem()
}
