package convert

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/pannier-io/pannier/structs/errs"
)

// maxFindings bounds the errors, and the warnings, about one job.
const maxFindings = 100

type findings struct {
	errors   []error
	warnings []string
}

// block is a place in the job, about which findings are made.
type block struct {
	path errs.Path
	// Messages name the place in two parts: `group "g": `, and "update." for the nameless blocks within that.
	named, nameless string
	*findings
}

func invalid(format string, args ...any) error {
	return errs.Errorf(errs.Invalid, format, args...)
}

// in returns the place of a block that has no name of its own.
func (b block) in(kind string) block {
	b.path, b.nameless = b.path.To(kind), b.nameless+kind+"."
	return b
}

func (b block) inLabelled(kind, label string) block {
	return b.inNamed(errs.Key{Name: kind, Label: label}, label)
}

func (b block) inNamed(step errs.Key, name string) block {
	b.path, b.named, b.nameless = b.path.ToBlock(step), b.named+step.Name+" "+errs.Quote(name)+": ", ""
	return b
}

// inItem returns the place of one of a list of blocks.
func (b block) inItem(k key, i int, item reflect.Value) block {
	step := errs.Key{Name: k.name, Nth: i + 1}
	if name, ok := nameOf(item); ok {
		return b.inNamed(step, name)
	}
	b.path, b.nameless = b.path.ToBlock(step), b.nameless+k.name+"."
	return b
}

// nameOf returns an API block's label or title, if its type has one.
func nameOf(item reflect.Value) (string, bool) {
	for _, k := range keysOf(item.Type(), nil) {
		if k.label || k.title {
			return orZero(item.Field(k.index)).String(), true
		}
	}
	return "", false
}

// check records each error that err holds. Their paths start at this block.
func (b block) check(err error) {
	for _, one := range errs.Split(err) {
		if len(b.errors) < maxFindings {
			b.errors = append(b.errors, slices.Concat(b.path, errs.PathOf(one)).Invalid("%s%s%v", b.named, b.nameless, one))
		}
	}
}

// refuse reports a key that Pannier lacks and that a task may depend on.
func (b block) refuse(k key, value reflect.Value) {
	feature := k.name
	// Where another value would do, the message says which one does not.
	if k.only != nil || k.fallback.IsValid() && !k.fallback.IsZero() {
		if value.Kind() == reflect.String {
			feature += " " + errs.Quote(value.String())
		} else {
			feature += fmt.Sprint(" = ", value)
		}
	}
	b.check(errs.InvalidKey(k.name, "%s", withAdvice(feature+" is not supported", k.advice)))
}

// ignore reports a key that Pannier lacks and that is safe to leave out. Blocks with names get a warning each.
func (b block) ignore(k key, value reflect.Value) {
	if k.block == nil || value.Kind() != reflect.Slice {
		b.warn(k.name, k.advice)
		return
	}
	for i := range value.Len() {
		name, ok := nameOf(orZero(value.Index(i)))
		if !ok {
			b.warn(k.name, k.advice)
			return
		}
		b.warn(k.name+" "+errs.Quote(name), k.advice)
	}
}

func (b block) warn(feature, effect string) {
	if len(b.warnings) < maxFindings {
		b.warnings = append(b.warnings, b.named+b.nameless+withAdvice(feature+" is ignored", effect))
	}
}

func withAdvice(text, advice string) string {
	if advice == "" {
		return text
	}
	return text + ": " + advice
}
