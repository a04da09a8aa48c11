package command

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
)

// output is the choice between words for people and data for programs.
type output struct {
	json     bool
	template *template.Template
}

func (f *flags) output() *output {
	o := &output{}
	f.BoolVar(&o.json, "json", false, "Print JSON.")
	f.Func("t", "Print through the Go `TEMPLATE`, which may use Sprig's functions.", func(text string) (err error) {
		o.template, err = template.New("-t").Funcs(sprig.TxtFuncMap()).Parse(text)
		return err
	})
	return o
}

func (o *output) forPrograms() bool { return o.json || o.template != nil }

// print prints the data if a flag asks for that, and otherwise calls forPeople.
func (o *output) print(c *call, data any, forPeople func()) error {
	if !o.forPrograms() {
		forPeople()
		return nil
	}
	return o.data(c, data)
}

// data prints through the template if there is one, and otherwise as JSON.
func (o *output) data(c *call, data any) error {
	if value := reflect.ValueOf(data); value.Kind() == reflect.Slice && value.IsNil() {
		data = []struct{}{}
	}
	var text strings.Builder
	if o.template != nil {
		if err := o.template.Execute(&text, data); err != nil {
			return err
		}
	} else {
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "    ")
		if err := encoder.Encode(data); err != nil {
			return fmt.Errorf("writing JSON: %w", err)
		}
	}
	c.out.text(plain, text.String())
	return nil
}
