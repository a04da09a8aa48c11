package jobspec

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/pannier-io/pannier/parse/conf"
)

// files holds the functions that learn anything about this machine.
type files struct {
	// dir is the job file's folder.
	dir     string
	allowed bool
}

func (f files) functions() map[string]function.Function {
	all := map[string]function.Function{
		"abspath":    textFunc(filepath.Abs),
		"pathexpand": textFunc(expandHome),
		"file":       textFunc(f.read),
		"filebase64": textFunc(func(path string) (string, error) {
			content, err := f.read(path)
			return base64Encode(content), err
		}),
		"fileexists": newFunc(cty.Bool, func(args []string) (cty.Value, error) {
			info, err := os.Stat(f.find(args[0]))
			return cty.BoolVal(err == nil && info.Mode().IsRegular()), nil
		}, "path"),
		"fileset": newFunc(cty.Set(cty.String), f.glob, "path", "pattern"),
	}
	if !f.allowed {
		for name := range all {
			all[name] = turnedOff
		}
	}
	return all
}

var turnedOff = function.New(&function.Spec{
	VarParam: &function.Parameter{Name: "arguments", Type: cty.String},
	Type: func([]cty.Value) (cty.Type, error) {
		return cty.NilType, errors.New("file functions are off when a server parses the job")
	},
})

func expandHome(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path, nil
	}
	home, err := os.UserHomeDir()
	return home + path[1:], err
}

// find looks for a relative path in the working folder, as Nomad does, and then beside the job file.
func (f files) find(path string) string {
	if expanded, err := expandHome(path); err == nil {
		path = expanded
	}
	if _, err := os.Stat(path); err == nil || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.dir, path)
}

func (f files) read(path string) (string, error) {
	content, err := conf.ReadFile(f.find(path))
	return string(content), err
}

func (f files) glob(args []string) (cty.Value, error) {
	if strings.Contains(args[1], "**") || strings.Contains(args[1], "{") {
		return cty.NilVal, errors.New("patterns may use *, ? and […], but not ** or {…}")
	}
	dir := f.find(args[0])
	matches, err := filepath.Glob(filepath.Join(dir, args[1]))
	if err != nil {
		return cty.NilVal, err
	}
	var names []cty.Value
	for _, match := range matches {
		name, err := filepath.Rel(dir, match)
		if info, statErr := os.Stat(match); err == nil && statErr == nil && info.Mode().IsRegular() {
			names = append(names, cty.StringVal(filepath.ToSlash(name)))
		}
	}
	if len(names) == 0 {
		return cty.SetValEmpty(cty.String), nil
	}
	return cty.SetVal(names), nil
}
