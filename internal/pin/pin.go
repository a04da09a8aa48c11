// Package pin lets a test prove that a stored format has only grown. A golden
// file lists each stored name and number; a line may be added, and none may go.
package pin

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"
)

// Recording reports whether this run writes a format's files before it checks them.
func Recording() bool { return os.Getenv("PANNIER_RECORD_FORMAT") != "" }

// Check fails for each line of the golden file that is not among lines.
// While Recording, it first adds the lines that the file lacks.
func Check(t *testing.T, golden string, lines []string) {
	t.Helper()
	text, err := os.ReadFile(golden)
	if !Recording() || !errors.Is(err, fs.ErrNotExist) {
		must.NoError(t, err)
	}
	pinned := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if Recording() {
		pinned = slices.Compact(slices.Sorted(slices.Values(append(pinned, lines...))))
		must.NoError(t, os.MkdirAll(filepath.Dir(golden), 0o755))
		must.NoError(t, os.WriteFile(golden, []byte(strings.Join(pinned, "\n")+"\n"), 0o644))
	}
	must.SliceNotEmpty(t, pinned)
	for _, line := range pinned {
		if !slices.Contains(lines, line) {
			t.Errorf("%s has %q, which is no longer read: see docs/upgrading.md", golden, line)
		}
	}
}

// Fields returns a line for each value that encoding the type stores: its path
// below root, and its kind. Go's type names are not stored, and do not appear.
func Fields(root string, typ reflect.Type) []string { return fields(root, typ, nil) }

func fields(path string, typ reflect.Type, within []reflect.Type) []string {
	switch kind := typ.Kind(); {
	case typ == reflect.TypeFor[time.Time]():
		return []string{path + " time"}
	case slices.Contains(within, typ):
		return []string{path + " recursive"}
	case kind == reflect.Pointer:
		return fields(path, typ.Elem(), within)
	case kind == reflect.Slice, kind == reflect.Array:
		return fields(path+"[]", typ.Elem(), within)
	case kind == reflect.Map:
		return append(fields(path+"{key}", typ.Key(), within), fields(path+"{}", typ.Elem(), within)...)
	case kind == reflect.Struct:
		return members(path, typ, append(slices.Clip(within), typ))
	default:
		return []string{path + " " + kind.String()}
	}
}

func members(path string, typ reflect.Type, within []reflect.Type) (lines []string) {
	for field := range typ.Fields() {
		name, _, _ := strings.Cut(cmp.Or(field.Tag.Get("codec"), field.Tag.Get("json")), ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case name == "-":
		case name == "" && field.Anonymous && inner.Kind() == reflect.Struct:
			lines = append(lines, fields(path, inner, within)...)
		case field.IsExported():
			lines = append(lines, fields(path+"."+cmp.Or(name, field.Name), field.Type, within)...)
		}
	}
	return lines
}
