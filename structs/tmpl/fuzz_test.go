package tmpl

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

// FuzzText gives any text to each reader of the package, and checks what its callers rely on.
func FuzzText(f *testing.F) {
	f.Add(`{{ if eq (env "A" | toLower) "a" }}b{{ else with $x := env "B" }}{{ . }}{{ $x }}{{ end -}} {{/* c */}}`, "", "")
	f.Add(`[[ if not (or 0 (and 'a' 1.5 true)) ]][[ else if ne 1 2 ]][[ "x" | trimSpace ]][[ end ]]`, "[[", "]]")
	f.Add("export A=\"b\\n\" # c\nB='d'\nC=e #f\n", "", "")
	f.Add(`${NOMAD_ALLOC_DIR}/../${env["a.b"]}/${ meta.c }`, "", "")
	f.Fuzz(func(t *testing.T, text, left, right string) {
		if rendered, err := Render(text, left, right, strings.ToUpper); err == nil {
			must.LessEq(t, MaxOutput, len(rendered))
		}
		env, _ := ParseEnv(text)
		for key, value := range env {
			must.False(t, key == "" || strings.Contains(key, "=") || strings.Contains(key+value, "\x00"), must.Sprintf("%q=%q", key, value))
		}
		if file, err := Destination(text); err == nil {
			must.True(t, filepath.IsLocal(file))
		}
		must.Eq(t, text, Replace(text, func(string) (string, bool) { return "", false }))
	})
}
