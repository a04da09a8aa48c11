package main

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

const module = "github.com/pannier-io/pannier/"

// mayImport says which top-level folders each may import, besides itself.
var mayImport = map[string][]string{
	"structs":  {},
	"internal": {"structs"},
	"state":    {"structs"},
	"plugins":  {"structs", "internal"},
	"nomad":    {"structs", "internal", "state"},
	"client":   {"structs", "internal", "plugins"},
	"api":      {"structs", "internal"},
	"convert":  {"structs", "api"},
	"parse":    {"structs", "internal", "api", "convert"},
	"ui":       {},
	"httpapi":  {"structs", "internal", "state", "nomad", "api", "convert", "parse", "ui"},
	"agent":    {"structs", "internal", "plugins", "state", "nomad", "client", "api", "parse", "httpapi", "ui"},
	"command":  {"structs", "internal", "plugins", "nomad", "client", "api", "convert", "parse", "agent"},
	"e2e":      {"structs", "internal", "plugins", "state", "nomad", "client", "api", "convert", "parse", "httpapi", "agent", "command"},
	".":        {"command"},
}

// narrower are limits within those of mayImport: of the trees in of, the packages in from may import only those in only.
// A name that ends in /... is a folder and all below it, and one that ends in /* is just those below.
var narrower = []struct {
	from     string
	of, only []string
}{
	{"command/...", []string{"nomad", "client", "plugins"}, []string{"nomad/archive", "client", "plugins/local"}},
	// No subject knows another, or the server.
	{"nomad/*", []string{"nomad"}, []string{"nomad/leader", "nomad/keyring", "nomad/routing", "nomad/scheduler", "nomad/watches", "nomad/internal/*"}},
	// The runner knows no hook, and no mount.
	{"client/runner/...", []string{"client", "plugins"}, []string{
		"client/allocdir", "client/drivers", "client/hook", "client/store", "client/taskenv", "client/internal/*",
	}},
}

// exceptions are the imports that narrower does not hold for.
var exceptions = map[string]string{"nomad/volumes": "nomad/volumewatcher", "nomad/nomadtest": "nomad"}

func matches(pattern, dir string) bool {
	if parent, ok := strings.CutSuffix(pattern, "/..."); ok {
		return dir == parent || matches(parent+"/*", dir)
	}
	if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
		return strings.HasPrefix(dir, prefix)
	}
	return dir == pattern
}

// packages returns each package of the module, as it is built on Linux, by its folder.
func packages(t *testing.T) map[string]*build.Package {
	linux := build.Default
	linux.GOOS = "linux"
	found := map[string]*build.Package{}
	must.NoError(t, filepath.WalkDir(".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if dir != "." && strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata" {
			return fs.SkipDir
		}
		if pkg, err := linux.ImportDir(dir, 0); err == nil {
			found[dir] = pkg
		}
		return nil
	}))
	must.MapContainsKeys(t, found, []string{"structs", "nomad/volumewatcher"})
	return found
}

func top(dir string) string {
	first, _, _ := strings.Cut(dir, "/")
	return first
}

func TestImportsPointOneWay(t *testing.T) {
	for dir, pkg := range packages(t) {
		must.MapContainsKey(t, mayImport, top(dir))
		for _, path := range pkg.Imports {
			if inner, ok := strings.CutPrefix(path, module); ok && top(inner) != top(dir) {
				must.SliceContains(t, mayImport[top(dir)], top(inner), must.Sprintf("%s imports %s", dir, inner))
			}
			must.StrNotHasPrefix(t, "github.com/hashicorp/nomad", path, must.Sprintf("%s imports Nomad", dir))
		}
	}
}

func TestPartsKnowOnlyWhatTheyNeed(t *testing.T) {
	for dir, pkg := range packages(t) {
		for _, path := range pkg.Imports {
			inner, ours := strings.CutPrefix(path, module)
			if !ours || exceptions[dir] == inner || strings.HasPrefix(inner, dir+"/") {
				continue
			}
			for _, rule := range narrower {
				if matches(rule.from, dir) && slices.Contains(rule.of, top(inner)) {
					allowed := slices.ContainsFunc(rule.only, func(pattern string) bool { return matches(pattern, inner) })
					must.True(t, allowed, must.Sprintf("%s imports %s", dir, inner))
				}
			}
		}
	}
}

func TestReplicatedCodeCannotReachOutside(t *testing.T) {
	for dir, pkg := range packages(t) {
		if top(dir) != "structs" && top(dir) != "state" {
			continue
		}
		for _, path := range pkg.Imports {
			outside := slices.Contains([]string{"os", "os/exec", "net", "net/http", "syscall", "math/rand", "math/rand/v2", "crypto/rand"}, path)
			must.False(t, outside, must.Sprintf("%s imports %s", dir, path))
		}
	}
}

func TestEveryPackageSaysWhatItOwns(t *testing.T) {
	for dir, pkg := range packages(t) {
		must.NotEq(t, "", pkg.Doc, must.Sprintf("%s has no doc comment", dir))
	}
}
