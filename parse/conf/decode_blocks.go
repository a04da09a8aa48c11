package conf

import (
	"reflect"
	"strconv"

	"github.com/pannier-io/pannier/structs/errs"
)

func (d *Decoder) bodies(path string, f Field) ([]*Value, bool) {
	bodies, ok := f.nested().Objects()
	if !ok {
		d.errorf(f.Pos, "%s must be a block, not %s", path, f.Value.Kind)
	}
	return bodies, ok
}

// members returns the fields of all of a block's bodies.
func (d *Decoder) members(path string, f Field) []Field {
	bodies, _ := d.bodies(path, f)
	var fields []Field
	for _, body := range bodies {
		fields = append(fields, body.Fields...)
	}
	return fields
}

func (d *Decoder) block(path string, f Field, target reflect.Value) {
	if bodies, ok := d.bodies(path, f); ok {
		d.object(path, f.Pos, bodies, target)
	}
}

// labelled returns the blocks that a field holds, each with its label as its key.
func (d *Decoder) labelled(path string, f Field) []Field {
	if d.Strict && f.Block && len(f.Labels) != 1 {
		d.errorf(f.Pos, `%s needs one name, as in %s "name" { … }`, path, f.Key)
		return nil
	}
	blocks := d.members(path, f)
	for _, b := range blocks {
		if b.Value.isScalar() {
			d.errorf(f.Pos, `%s needs a name, as in %s "name" { … }`, path, f.Key)
			return nil
		}
	}
	return blocks
}

// named decodes a labelled block into a struct or a pointer to one.
func (d *Decoder) named(path string, b Field, target reflect.Value) {
	target = ensureAllocated(target)
	if label := d.schema(target.Type()).label; label != nil {
		ensureAllocated(target.FieldByIndex(label)).SetString(b.Key)
	}
	d.block(path, b, target)
}

func (d *Decoder) blockList(path string, k key, f Field, target reflect.Value) {
	grow := func() reflect.Value {
		target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem())))
		return target.Index(target.Len() - 1)
	}
	switch {
	case k.each != "":
		for _, inner := range d.members(path, f) {
			if inner.Key != k.each {
				d.errorf(inner.Pos, "unknown key %s%s; did you mean %q?", errs.Quote(inner.Key), inBlock(path), k.each)
				continue
			}
			d.blockList(join(path, k.each), key{}, inner, target)
		}
	case d.schema(structOf(target.Type().Elem())).label != nil:
		for _, b := range d.labelled(path, f) {
			d.named(path, b, grow())
		}
	default:
		bodies, _ := d.bodies(path, f)
		for _, body := range bodies {
			d.object(path, body.Pos, []*Value{body}, ensureAllocated(grow()))
		}
	}
}

func (d *Decoder) blockMap(path string, f Field, target reflect.Value) {
	for _, b := range d.labelled(path, f) {
		item := reflect.New(target.Type().Elem()).Elem()
		if earlier := target.MapIndex(reflect.ValueOf(b.Key)); earlier.IsValid() {
			if d.Strict {
				d.errorf(b.Pos, "%s %s is given twice", path, errs.Quote(b.Key))
			}
			item.Set(earlier)
		}
		d.named(path, b, item)
		put(target, b.Key, item)
	}
}

func put(target reflect.Value, name string, item reflect.Value) {
	if target.IsNil() {
		target.Set(reflect.MakeMap(target.Type()))
	}
	target.SetMapIndex(reflect.ValueOf(name), item)
}

// freeMap fills a map of text, of lists of text or of anything, whose keys are the user's own.
func (d *Decoder) freeMap(path string, f Field, target reflect.Value) {
	members := d.members(path, f)
	if target.Type().Elem().Kind() == reflect.Interface {
		for name, v := range plainObject(members) {
			put(target, name, reflect.ValueOf(v))
		}
		return
	}
	seen := map[string]Pos{}
	for _, m := range members {
		if first, again := seen[m.Key]; again {
			d.repeated(path+" "+errs.Quote(m.Key), key{}, m.Pos, first, target.Type().Elem())
		}
		seen[m.Key] = m.Pos
		switch v := m.nested(); {
		case target.Type().Elem().Kind() == reflect.Slice:
			items := reflect.New(target.Type().Elem()).Elem()
			d.list(join(path, m.Key), key{}, v, items)
			put(target, m.Key, items)
		case v.isScalar():
			put(target, m.Key, reflect.ValueOf(v.Text))
		case v.Kind != Null:
			d.errorf(m.Pos, "%s%s must be text, not %s", errs.Quote(m.Key), inBlock(path), v.Kind)
		}
	}
}

// plainObject gives fields the form that they have in Nomad's JSON, where a
// block is a list of objects.
func plainObject(fields []Field) map[string]any {
	object := make(map[string]any, len(fields))
	for _, f := range fields {
		switch v := plain(f.nested()); {
		case f.Block:
			earlier, _ := object[f.Key].([]any)
			object[f.Key] = append(earlier, v)
		case v != nil:
			object[f.Key] = v
		}
	}
	return object
}

// plain returns what encoding/json would decode the value to.
func plain(v *Value) any {
	switch v.Kind {
	case Null:
		return nil
	case Bool:
		return v.Text == "true"
	case Number:
		if n, err := strconv.ParseFloat(v.Text, 64); err == nil {
			return n
		}
	case List:
		items := make([]any, len(v.Items))
		for i, item := range v.Items {
			items[i] = plain(item)
		}
		return items
	case Object:
		return plainObject(v.Fields)
	}
	return v.Text
}
