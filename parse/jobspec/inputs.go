package jobspec

import (
	"strings"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

// readInputs gives variables their values from outside the file, weakest source first.
func (e *evaluator) readInputs(vs variables) error {
	for _, prefix := range []string{"NOMAD_VAR_", "PANNIER_VAR_"} {
		for _, entry := range e.options.Environ {
			key, text, _ := strings.Cut(entry, "=")
			if name, ok := strings.CutPrefix(key, prefix); ok && vs[name] != nil {
				if err := e.setFromText(vs[name], text, conf.Pos{File: key}); err != nil {
					return err
				}
			}
		}
	}
	for _, path := range e.options.VarFiles {
		src, err := conf.ReadFile(path)
		if err != nil {
			return err
		}
		if err := e.setFromFile(vs, path, src); err != nil {
			return err
		}
	}
	if err := e.setFromFile(vs, "variables", []byte(e.options.VarText)); err != nil {
		return err
	}
	for _, pair := range e.options.Vars {
		if err := e.setFromFlag(vs, pair); err != nil {
			return err
		}
	}
	return nil
}

func (e *evaluator) setFromFlag(vs variables, pair string) error {
	from := conf.Pos{File: "-var"}
	name, text, ok := strings.Cut(pair, "=")
	if !ok {
		return from.Errorf("%s is not of the form name=value", errs.Quote(pair))
	}
	v, err := vs.find(name, from)
	if err != nil {
		return err
	}
	return e.setFromText(v, text, from)
}

// setFromText takes text as it is, unless the variable holds a list or a map.
func (e *evaluator) setFromText(v *variable, text string, from conf.Pos) error {
	kind := v.kind
	if kind == cty.DynamicPseudoType && v.isSet {
		kind = v.value.Type()
	}
	if kind.IsPrimitiveType() || kind == cty.DynamicPseudoType {
		return v.set(cty.StringVal(text), from)
	}
	return e.setFromFile(variables{v.name: v}, from.File, []byte(v.name+" = "+text))
}

func (e *evaluator) setFromFile(vs variables, filename string, src []byte) error {
	text, err := conf.Text(filename, src)
	if err != nil {
		return err
	}
	if conf.IsJSON(text) {
		return setFromJSON(vs, filename, text)
	}
	body, err := parseBody(filename, text)
	if err != nil {
		return err
	}
	if err := onlyAttributes(body, "a file of variables"); err != nil {
		return err
	}
	e.instrument(body, text)
	for _, attribute := range attributesOf(body) {
		value, err := e.value(attribute, e.scope)
		if err != nil {
			return err
		}
		if err := vs.set(attribute.Name, value, posOf(attribute.NameRange)); err != nil {
			return err
		}
	}
	return nil
}

func setFromJSON(vs variables, filename string, text []byte) error {
	root, err := conf.ParseJSON(filename, text)
	if err != nil {
		return err
	}
	var values ctyjson.SimpleJSONValue
	if err := values.UnmarshalJSON(text); err != nil {
		return root.Pos.Errorf("%v", err)
	}
	if costOf(values.Value, 0) > maxValueCost {
		return root.Pos.Errorf("the values are too large")
	}
	for _, f := range root.Fields {
		if err := vs.set(f.Key, values.GetAttr(f.Key), f.Pos); err != nil {
			return err
		}
	}
	return nil
}

func (vs variables) set(name string, value cty.Value, from conf.Pos) error {
	v, err := vs.find(name, from)
	if err != nil {
		return err
	}
	return v.set(value, from)
}
