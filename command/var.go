package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/variablespec"
	"github.com/pannier-io/pannier/structs"
)

var varPut = &spec{
	name:    "var put",
	args:    "PATH [KEY=VALUE...]",
	summary: "Make or replace a variable",
	about: "A VALUE of @FILE is that file's text, and one of - is standard input; \\@ is a plain @. In place of PATH, or after it, @FILE or - is a whole variable in HCL or JSON. " +
		"A variable that exists is replaced only with -force or -check-index.",
	examples: []string{"var put nomad/jobs/postgres password=@password.txt", "var put -force @variable.hcl"},
	setup: func(f *flags) action {
		out, check, force := f.output(), f.checkIndex(), f.Bool("force", false, "Replace it, whatever it holds.")
		return func(c *call, args []string) error {
			v, err := c.variableOf(args)
			if err != nil {
				return err
			}
			expected := cmp.Or(*check, &v.ModifyIndex)
			if *force {
				expected = nil
			}
			written, err := c.api.PutVariable(c.ctx, v, expected)
			if err != nil {
				return explainConflict(err, v.Path)
			}
			written.Items = nil // they may have come from a file, and a terminal's history is no place for them
			return out.print(c, written, func() { c.say("Wrote variable %q, at index %d.", written.Path, written.ModifyIndex) })
		}
	},
}

func (f *flags) checkIndex() **uint64 {
	var check *uint64
	f.Func("check-index", "Go on only if the variable was last changed at `INDEX`, or for 0 does not exist.", func(text string) error {
		index, err := strconv.ParseUint(text, 10, 64)
		check = &index
		return err
	})
	return &check
}

func isInput(word string) bool { return word == "-" || strings.HasPrefix(word, "@") }

func (c *call) variableOf(args []string) (*api.Variable, error) {
	v, path := &api.Variable{}, ""
	if !isInput(args[0]) {
		path, args = args[0], args[1:]
	}
	if len(args) > 0 && isInput(args[0]) {
		name, text, err := c.read(strings.TrimPrefix(args[0], "@"))
		if err == nil {
			v, err = variablespec.Parse(name, text)
		}
		if args = args[1:]; err != nil {
			return nil, err
		}
	}
	if path != "" && path != v.Path {
		v.Path, v.ModifyIndex = path, 0
	}
	v.Path = strings.Trim(v.Path, "/")
	for i, pair := range args {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, usagef("item %d is not KEY=VALUE", i+1)
		}
		if isInput(value) {
			_, text, err := c.read(strings.TrimPrefix(value, "@"))
			if value = string(text); err != nil {
				return nil, err
			}
		} else if strings.HasPrefix(value, `\@`) {
			value = value[1:]
		}
		if !utf8.ValidString(key + value) {
			return nil, fmt.Errorf("item %q is not UTF-8 text: encode it, as with base64", key)
		}
		v.Items = structs.Overlay(v.Items, map[string]string{key: value})
	}
	return v, structs.ValidateVariablePath(v.Path)
}

// explainConflict keeps the items, which the refusal holds, from the terminal.
func explainConflict(err error, path string) error {
	var found api.Variable
	refusal, refused := errors.AsType[*api.Error](err)
	switch {
	case !refused || refusal.Status != http.StatusConflict || !strings.HasPrefix(refusal.Message, "{"):
		return err
	case json.Unmarshal([]byte(refusal.Message), &found) != nil:
		return fmt.Errorf("variable %q exists, and nothing was changed: give -force, or its index as -check-index", path)
	case found.ModifyIndex == 0:
		return fmt.Errorf("variable %q does not exist, and nothing was changed", path)
	}
	return fmt.Errorf("variable %q exists at index %d, and nothing was changed: give -check-index %[2]d to go on", path, found.ModifyIndex)
}

var varGet = &spec{
	name:     "var get",
	args:     "PATH",
	summary:  "Show a variable and its items",
	examples: []string{"var get nomad/jobs/postgres", "var get -item password nomad/jobs/postgres"},
	setup: func(f *flags) action {
		out, item := f.output(), f.String("item", "", "Print only the value of `KEY`, exactly as it is.")
		return func(c *call, args []string) error {
			v, _, err := c.api.Variable(c.ctx, args[0], api.Query{})
			if err != nil {
				return err
			}
			if value, found := v.Items[*item]; found {
				_, err := fmt.Fprint(c.out.raw, value)
				return err
			} else if *item != "" {
				return fmt.Errorf("variable %q has no item %q", v.Path, *item)
			}
			return out.print(c, v, func() {
				c.fields(&table{{"Namespace", v.Namespace}, {"Path", v.Path}, {"Modified", formatTime(time.Unix(0, v.ModifyTime))}, {"Check Index", str(v.ModifyIndex)}})
				c.mapSection("Items", v.Items)
			})
		}
	},
}

var varList = &spec{
	name:     "var list",
	args:     "[PREFIX]",
	summary:  "List the variables",
	examples: []string{"var list nomad/jobs"},
	setup: func(f *flags) action {
		var prefix string
		list := listing(f, func(client *api.Client, ctx context.Context, q api.Query) ([]*api.Variable, api.Meta, error) {
			q.Prefix = prefix
			return client.Variables(ctx, q)
		}, "No variables", []string{"Namespace", "Path", "Modified"},
			func(v *api.Variable) []string {
				return []string{v.Namespace, v.Path, formatTime(time.Unix(0, v.ModifyTime))}
			})
		return func(c *call, args []string) error {
			prefix = strings.TrimPrefix(strings.Join(args, ""), "/")
			return list(c, args)
		}
	},
}

var varPurge = &spec{
	name:     "var purge",
	args:     "PATH",
	summary:  "Delete a variable",
	about:    "A running task keeps what its templates have read of it. One that starts later waits for it.",
	examples: []string{"var purge nomad/jobs/postgres"},
	setup: func(f *flags) action {
		check := f.checkIndex()
		return func(c *call, args []string) error {
			if err := c.api.DeleteVariable(c.ctx, args[0], *check); err != nil {
				return explainConflict(err, args[0])
			}
			c.say("Successfully purged variable %q!", args[0])
			return nil
		}
	},
}
