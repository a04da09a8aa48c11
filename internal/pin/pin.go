// Package pin lets a test prove that a stored format has only grown. A golden
// file lists each stored name and number; a line may be added, and none may go.
package pin

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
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
	check(t, golden, lines, Recording())
}

// CheckExactly is Check for one format of what servers replicate: a line that the file lacks fails too.
// Only the file of a format that is unreleased is ever written.
func CheckExactly(t *testing.T, golden string, lines []string, unreleased bool) {
	t.Helper()
	pinned := check(t, golden, lines, unreleased && Recording())
	advice := "that format is released, so give what is new the unreleased one as its since"
	if unreleased {
		advice = "record it by running this test with PANNIER_RECORD_FORMAT=1"
	}
	for _, line := range lines {
		if !slices.Contains(pinned, line) {
			t.Errorf("%s lacks %q: %s", golden, line, advice)
		}
	}
}

func check(t *testing.T, golden string, lines []string, record bool) []string {
	t.Helper()
	text, err := os.ReadFile(golden)
	if !record || !errors.Is(err, fs.ErrNotExist) {
		must.NoError(t, err)
	}
	pinned := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if record {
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
	return pinned
}

// Fields returns a line for each value that encoding the type stores: its path
// below root, and its kind. Go's type names are not stored, and do not appear.
func Fields(root string, typ reflect.Type) []string { return FieldsIn(math.MaxInt, root, typ) }

// FieldsIn is Fields without those whose since tag names a later format, and which leave no trace while they are zero.
func FieldsIn(format int, root string, typ reflect.Type) []string {
	return fields(format, root, typ, nil)
}

func fields(format int, path string, typ reflect.Type, within []reflect.Type) []string {
	switch kind := typ.Kind(); {
	case typ == reflect.TypeFor[time.Time]():
		return []string{path + " time"}
	case slices.Contains(within, typ):
		return []string{path + " recursive"}
	case kind == reflect.Pointer:
		return fields(format, path, typ.Elem(), within)
	case kind == reflect.Slice, kind == reflect.Array:
		return fields(format, path+"[]", typ.Elem(), within)
	case kind == reflect.Map:
		return append(fields(format, path+"{key}", typ.Key(), within), fields(format, path+"{}", typ.Elem(), within)...)
	case kind == reflect.Struct:
		return members(format, path, typ, append(slices.Clip(within), typ))
	default:
		return []string{path + " " + kind.String()}
	}
}

func members(format int, path string, typ reflect.Type, within []reflect.Type) (lines []string) {
	for field := range typ.Fields() {
		tag, _, _ := strings.Cut(field.Tag.Get("since"), ",")
		since, _ := strconv.Atoi(tag)
		name, options, _ := strings.Cut(cmp.Or(field.Tag.Get("codec"), field.Tag.Get("json")), ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case name == "-", since > format && options == "omitempty":
		case name == "" && field.Anonymous && inner.Kind() == reflect.Struct:
			lines = append(lines, fields(format, path, inner, within)...)
		case field.IsExported():
			lines = append(lines, fields(format, path+"."+cmp.Or(name, field.Name), field.Type, within)...)
		}
	}
	return lines
}
