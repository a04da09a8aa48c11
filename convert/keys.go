package convert

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// key is a field of an API type, as its tags declare it. api.Job lists the tags.
type key struct {
	name  string
	index int
	// stored is the way to the field in the stored struct. It is nil if there is none, and empty for the struct itself.
	stored []int
	// block is the API's struct, if the key is a block or a list of them.
	block reflect.Type

	label, title, custom, output, omitEmpty bool
	refused, ignored                        bool
	advice                                  string

	// fallback is the default, and is not valid if there is none.
	fallback            reflect.Value
	unset, only, except []any
}

var keyCache sync.Map

// keysOf returns the keys of an API struct. The stored struct is nil for a block that is not kept.
// It panics if the two do not fit, which any test of a job shows.
func keysOf(given, stored reflect.Type) []key {
	pair := [2]reflect.Type{given, stored}
	if keys, ok := keyCache.Load(pair); ok {
		return keys.([]key)
	}
	var keys []key
	for field := range given.Fields() {
		if !field.IsExported() {
			continue
		}
		k, err := keyOf(field, stored)
		if err != nil {
			panic(fmt.Sprintf("%s.%s: %v", given, field.Name, err))
		}
		keys = append(keys, k)
	}
	keyCache.Store(pair, keys)
	return keys
}

func keyOf(field reflect.StructField, stored reflect.Type) (key, error) {
	name, hclOptions, _ := strings.Cut(field.Tag.Get("hcl"), ",")
	if name == "" || name == "-" {
		name = strings.ToLower(field.Name)
	}
	options := strings.Split(field.Tag.Get("convert"), ",")
	k := key{
		name: name, index: field.Index[0], block: blockOf(field.Type),
		label:     hclOptions == "label",
		title:     slices.Contains(options, "title"),
		custom:    slices.Contains(options, "custom"),
		output:    slices.Contains(options, "output"),
		omitEmpty: slices.Contains(options, "omitempty"),
	}
	if k.advice, k.refused = field.Tag.Lookup("refused"); !k.refused {
		k.advice, k.ignored = field.Tag.Lookup("ignored")
	}
	if err := k.parseValues(field); err != nil {
		return k, err
	}
	unsupported := (k.refused || k.ignored) && k.only == nil
	if stored == nil || k.custom || unsupported || slices.Contains(options, "unused") {
		return k, nil
	}
	path, ok := field.Tag.Lookup("stored")
	if !ok {
		path = field.Name
	}
	if k.stored = indexOf(stored, path); k.stored == nil && !k.output {
		return k, fmt.Errorf("%s has no field %s: add it, or tag the key as api.Job describes", stored, path)
	}
	return k, nil
}

func (k *key) parseValues(field reflect.StructField) (err error) {
	t := elem(field.Type)
	if text, ok := field.Tag.Lookup("default"); ok {
		if k.fallback, err = parseValue(text, t); err != nil {
			return err
		}
	}
	for tag, list := range map[string]*[]any{"unset": &k.unset, "only": &k.only, "except": &k.except} {
		for word := range strings.FieldsSeq(field.Tag.Get(tag)) {
			value, err := parseValue(word, t)
			if err != nil {
				return err
			}
			*list = append(*list, value.Interface())
		}
	}
	return nil
}

func parseValue(text string, t reflect.Type) (reflect.Value, error) {
	var value any
	var err error
	switch {
	case t == reflect.TypeFor[time.Duration]():
		value, err = time.ParseDuration(text)
	case t.Kind() == reflect.String:
		value = text
	case t.Kind() == reflect.Bool:
		value, err = strconv.ParseBool(text)
	case t.Kind() == reflect.Slice:
		value = strings.Fields(text)
	default:
		value, err = strconv.ParseInt(text, 10, 64)
	}
	return reflect.ValueOf(value).Convert(t), err
}

// indexOf follows a path such as "Capability.AccessMode". It returns nil if there is no such field.
func indexOf(t reflect.Type, path string) []int {
	index := []int{}
	if path == "." {
		return index
	}
	for name := range strings.SplitSeq(path, ".") {
		field, ok := t.FieldByName(name)
		if !ok {
			return nil
		}
		index, t = append(index, field.Index...), field.Type
	}
	return index
}

// valueIn returns the key's value in an API struct, and whether it was given.
func (k key) valueIn(given reflect.Value) (reflect.Value, bool) {
	field := given.Field(k.index)
	value := reflect.Indirect(field)
	return value, !field.IsZero() && !isEmptyCollection(value) && !isAmong(value, k.unset)
}

// isUnsupported reports whether a given value calls for the key's refusal or warning.
// Nomad's tools spell out defaults, so a default never does.
func (k key) isUnsupported(value reflect.Value) bool {
	switch {
	case !k.refused && !k.ignored, isAmong(value, k.except):
		return false
	case k.only != nil:
		return isAmong(value, k.only)
	case k.fallback.IsValid():
		return !reflect.DeepEqual(value.Interface(), k.fallback.Interface())
	}
	return k.block != nil || !value.IsZero()
}

func isAmong(value reflect.Value, list []any) bool {
	return len(list) > 0 && slices.Contains(list, value.Interface())
}

func isEmptyCollection(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.String, reflect.Slice, reflect.Map:
		return v.Len() == 0
	}
	return false
}

// elem returns what t points to, or else t.
func elem(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// blockOf returns the struct that t is, points to or holds many of, or nil.
func blockOf(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if t = elem(t); t.Kind() != reflect.Struct {
		return nil
	}
	return t
}
