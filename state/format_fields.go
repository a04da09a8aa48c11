package state

import (
	"reflect"
	"strconv"
	"strings"
	"sync"
)

// A stored field that format 1 lacks has two tags: codec:",omitempty", so that it
// leaves no trace while it is zero, and since:"N", the first format that has it. With
// since:"N,optional" an older cluster gets the command without it, and not a refusal.

// newerField is a field that is set, and that some format lacks.
type newerField struct {
	value    reflect.Value
	since    int
	optional bool
}

// newerFields returns the fields in or below the value that are set, and that the format lacks.
func newerFields(v reflect.Value, format int) (found []newerField) {
	if format >= Format || newestIn(v.Type()) <= format {
		return nil
	}
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			return newerFields(v.Elem(), format)
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, element := range v.Seq2() {
			found = append(found, newerFields(element, format)...)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			switch since, optional := sinceOf(field); {
			case value.IsZero() || field.Tag.Get("codec") == "-":
			case since > format:
				found = append(found, newerField{value, since, optional})
			default:
				found = append(found, newerFields(value, format)...)
			}
		}
	}
	return found
}

func sinceOf(field reflect.StructField) (format int, optional bool) {
	number, optional := strings.CutSuffix(field.Tag.Get("since"), ",optional")
	format, _ = strconv.Atoi(number)
	return format, optional
}

// newest holds the result of newestIn for each type.
var newest sync.Map

// newestIn returns the newest format that a field in or below the type names, or zero. No stored type holds itself.
func newestIn(typ reflect.Type) (format int) {
	if known, ok := newest.Load(typ); ok {
		return known.(int)
	}
	switch typ.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		format = newestIn(typ.Elem())
	case reflect.Struct:
		for field := range typ.Fields() {
			if since, _ := sinceOf(field); field.IsExported() {
				format = max(format, since, newestIn(field.Type))
			}
		}
	}
	newest.Store(typ, format)
	return format
}
