package conf

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs/errs"
)

// maxReports bounds the errors, and the warnings, about one file.
const maxReports = 50

// Decoder fills structs from values. It changes only what the file mentions, so
// decoding several files into one struct merges them.
//
// A field's tag is `hcl:"key,option…"`, or `hcl:"-"` if only the API's JSON has it. The options are:
//
//	required  the key must be present
//	label     the field takes the block's label
//	bytes     the integer is written as a size
//	signed    the integer may be negative
//	append    the list adds to earlier ones in place of replacing them
//	each=KEY  the list's items are the KEY blocks inside this block
//	remain    (on a blank field) the struct ignores unknown keys
//
// The tag `oneof:"a b"` lists the words that a string may hold, in any case.
type Decoder struct {
	// APINames matches keys with the fields' JSON names, and reads a bare
	// number as a duration in nanoseconds.
	APINames bool
	// Strict refuses what HCL1 allows: a repeated key, and a label written as a key.
	Strict bool
	// Inapplicable lists, by the dotted keys of their block, the keys that get a
	// warning in place of an error. "*" is any key that is not a misspelling.
	Inapplicable map[string][]string
	// Ignored, if set, is told of each such key that a file has.
	Ignored func(block string, f Field)
	// Final is a word that no repeat of a key replaces, once the key holds it alone or in a list.
	Final string

	errors   []string
	warnings []string
	schemas  map[reflect.Type]schema
}

// Decode fills the struct that target points to from an Object.
func (d Decoder) Decode(v *Value, target any) (warnings []string, err error) {
	d.schemas = map[reflect.Type]schema{}
	d.object("", v.Pos, []*Value{v}, reflect.ValueOf(target).Elem())
	if len(d.errors) > 0 {
		return nil, errs.Errorf(errs.Invalid, "%s", strings.Join(d.errors, "\n"))
	}
	return d.warnings, nil
}

func report(list *[]string, pos Pos, format string, args ...any) {
	if len(*list) < maxReports {
		*list = append(*list, pos.String()+": "+fmt.Sprintf(format, args...))
	}
}

func (d *Decoder) errorf(pos Pos, format string, args ...any) {
	report(&d.errors, pos, format, args...)
}

func (d *Decoder) schema(t reflect.Type) schema {
	s, ok := d.schemas[t]
	if !ok {
		s = schemaOf(t, d.APINames)
		d.schemas[t] = s
	}
	return s
}

func join(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

func inBlock(path string) string {
	if path == "" {
		return ""
	}
	return " in " + path
}

// object merges the bodies of a block into a struct.
func (d *Decoder) object(path string, pos Pos, bodies []*Value, target reflect.Value) {
	s, errorsBefore := d.schema(target.Type()), len(d.errors)
	seen := map[string]Pos{}
	for _, body := range bodies {
		for _, f := range body.Fields {
			k, ok := s.find(f.Key, d.APINames)
			if !ok {
				d.unknown(path, s, f)
				continue
			}
			if f.Value.Kind == Null {
				continue
			}
			field := target.FieldByIndex(k.index)
			if d.isFinal(field) {
				report(&d.warnings, f.Pos, "%s is ignored, as it already says %q", join(path, k.name), d.Final)
				continue
			}
			if first, again := seen[k.name]; again {
				d.repeated(join(path, k.name), k, f.Pos, first, field.Type())
			}
			seen[k.name] = f.Pos
			d.field(join(path, k.name), k, f, field)
		}
	}
	// A key that seems to be missing is most often one of those just reported as misspelt.
	if len(d.errors) > errorsBefore {
		return
	}
	for _, k := range s.keys {
		if _, given := seen[k.name]; k.required && !given && target.FieldByIndex(k.index).IsZero() {
			d.errorf(pos, "%q is required%s", k.name, inBlock(path))
		}
	}
}

func (d *Decoder) isFinal(field reflect.Value) bool {
	if d.Final == "" {
		return false
	}
	if words, ok := reflect.TypeAssert[[]string](field); ok {
		return slices.Contains(words, d.Final)
	}
	return field.Kind() == reflect.String && field.String() == d.Final
}

func (d *Decoder) unknown(path string, s schema, f Field) {
	if s.remain || len(d.errors) >= maxReports {
		return
	}
	inapplicable := d.Inapplicable[path]
	hint := DidYouMean(f.Key, append(s.names(), inapplicable...))
	switch {
	case slices.Contains(inapplicable, f.Key), hint == "" && slices.Contains(inapplicable, "*"):
		report(&d.warnings, f.Pos, "%s%s does not apply to Pannier and is ignored", errs.Quote(f.Key), inBlock(path))
		if d.Ignored != nil {
			d.Ignored(path, Field{Key: f.Key, Pos: f.Pos, Value: f.nested()})
		}
	case d.APINames && (f.Value.Kind == Null || hint == "" && f.Value.isZero()):
		// Nomad's JSON spells out every field that it has, set or not.
	default:
		d.errorf(f.Pos, "unknown key %s%s%s", errs.Quote(f.Key), inBlock(path), hint)
	}
}

func (d *Decoder) repeated(path string, k key, pos, first Pos, t reflect.Type) {
	adds := k.appends || t.Kind() == reflect.Map || t.Kind() == reflect.Slice && structOf(t.Elem()) != nil
	switch {
	case adds:
	case d.Strict:
		d.errorf(pos, "%s is already given on line %d", path, first.Line)
	case structOf(t) == nil:
		report(&d.warnings, pos, "%s replaces the value given on line %d", path, first.Line)
	}
}

func (d *Decoder) field(path string, k key, f Field, target reflect.Value) {
	t := target.Type()
	switch {
	case structOf(t) != nil:
		d.block(path, f, ensureAllocated(target))
	case t.Kind() == reflect.Slice && structOf(t.Elem()) != nil:
		d.blockList(path, k, f, target)
	case t.Kind() == reflect.Map && structOf(t.Elem()) != nil:
		d.blockMap(path, f, target)
	case t.Kind() == reflect.Map:
		d.freeMap(path, f, target)
	case t.Kind() == reflect.Slice:
		d.list(path, k, f.nested(), target)
	default:
		d.scalar(path, k, f.nested(), ensureAllocated(target))
	}
}
