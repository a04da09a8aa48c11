package tmpl

import (
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

func TestRender(t *testing.T) {
	env := func(name string) string {
		return map[string]string{"A": "one <&>", "BIG": strings.Repeat("x", 1<<20)}[name]
	}
	for text, want := range map[string]string{
		"":                                   "",
		" \n":                                " \n",
		"plain ${A} $A\r\n":                  "plain ${A} $A\r\n",
		`{{ env "A" }}|{{ env "UNSET" }}`:    "one <&>|",
		`a {{- /* note */ -}} b {{ "{{" }}`:  "ab {{",
		`{{ or (env "UNSET") "default" }}`:   "default",
		`{{ with env "A" }}{{ . }}{{ end }}`: "one <&>",
		`{{ $a := env "A" }}{{ if eq $a "" }}no{{ else }}{{ $a | toUpper }}{{ end }}`: "ONE <&>",
	} {
		got, err := Render(text, "", "", env)
		must.NoError(t, err)
		must.Eq(t, want, got)
	}
	got, err := Render(`{{ key "x" }} [[ env "A" ]]`, "[[", "]]", env)
	must.NoError(t, err)
	must.Eq(t, `{{ key "x" }} one <&>`, got)
	_, err = Render(strings.Repeat(`{{ env "BIG" }}`, 5), "", "", env)
	must.ErrorContains(t, err, "larger than 4 MiB")
}

func TestCheckNamesWhatItRefuses(t *testing.T) {
	for text, want := range map[string]string{
		`{{ plugin "a" }}`: `"plugin" is not supported: it runs a program`,
		`{{ define "a" }}{{ range (kee "x").A }}{{ sprig_env "A" }}{{ end }}{{ end }}`: `"kee" does not exist; template function "sprig_env" does not exist`,
		`{{ env }}`:    "wrong number of args",
		"line\n{{ env": "template:2",
	} {
		must.ErrorContains(t, Check(text, "", ""), want)
	}
}

func TestLimits(t *testing.T) {
	deepest := strings.Repeat("{{if 1}}", maxActions/2) + "x" + strings.Repeat("{{end}}", maxActions/2)
	must.NoError(t, Check(deepest, "", ""))
	must.NoError(t, Check(strings.Repeat("a := b\n", maxSource/4), "", ""))
	must.NoError(t, Check(`{{ env "A" }}`+strings.Repeat("total := total + $1;\n", 2*maxVariables), "", ""))
	must.ErrorContains(t, Check(strings.Repeat("[if 1]", 1_300_000), "[", "]"), "1300000 actions")
	for want, text := range map[string]string{
		"the limit is 10000":      "{{if 0}}" + strings.Repeat("{{else if 0}}", maxActions) + "{{end}}",
		"max expression depth":    "{{" + strings.Repeat("(", 500_000) + "}}",
		"one with actions":        "{{1}}" + strings.Repeat("x", maxSource),
		"declares more than":      strings.Repeat("{{$a := 1}}", maxVariables+1),
		"parts":                   "{{or" + strings.Repeat(" 1", maxParts) + "}}",
		"than 4 MiB to functions": `{{"` + strings.Repeat("x", 100_000) + `"` + strings.Repeat("|toUpper", 50) + "}}",
	} {
		err := Check(text, "", "")
		must.ErrorContains(t, err, want)
		must.Less(t, 2000, len(err.Error()))
	}
}

func TestDestination(t *testing.T) {
	for destination, want := range map[string]string{
		"local/a": "local/a", "/etc/./a": "etc/a", "${NOMAD_SECRETS_DIR}/a": "secrets/a",
		"${NOMAD_ALLOC_DIR}/a": "alloc/a", "../alloc/a": "alloc/a", "local/${X}": "local/${X}",
		"": "", "/": "", "local/": "", "..": "", "../other/a": "", "local/../../a": "", "/../a": "", "../alloc/../a": "",
	} {
		got, err := Destination(destination)
		must.Eq(t, want, got)
		must.Eq(t, want == "", err != nil)
	}
}

func TestParseEnv(t *testing.T) {
	env, err := ParseEnv("# note\n\n  A = one two # note\r\nexport B=\"x\\ny #z\"\nC='$D \"e\"' # note\nURL=http://h/?a=b#c\nEMPTY=")
	must.NoError(t, err)
	must.Eq(t, map[string]string{"A": "one two", "B": "x\ny #z", "C": `$D "e"`, "URL": "http://h/?a=b#c", "EMPTY": ""}, env)
	for _, line := range []string{"swordfish", "=swordfish", `A="swordfish`, "A='swordfish' more"} {
		_, err := ParseEnv("OK=1\n" + line)
		must.ErrorContains(t, err, "line 2")
		must.StrNotContains(t, err.Error(), "swordfish")
	}
}

func TestOnlyWhatAlwaysEndsIsPlain(t *testing.T) {
	for _, text := range []string{
		`{{ key "a/b" }}`, `{{ if false }}{{ with secret "x" }}{{ end }}{{ end }}`, `{{ range 1000000000 }}{{ end }}`, `{{ printf "%9999999d" 1 }}`,
		`{{ define "a" }}x{{ end }}y`, `{{ template "template" }}`, `{{ .Field }}`, `{{ sprig_repeat 9 "a" }}`,
	} {
		must.NoError(t, Check(text, "", ""))
		must.False(t, IsPlain(text, "", ""), must.Sprint(text))
		_, err := Render(text, "", "", nil)
		must.Error(t, err)
	}
	must.True(t, IsPlain(`{{ if eq (env "A") "b" }}c{{ end }}`, "", ""))
}
