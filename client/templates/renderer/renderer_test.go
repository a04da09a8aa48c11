package renderer

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul-template/template"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/tmpl"
)

func TestEveryFunctionThatAJobMayNameIsTheLibrarys(t *testing.T) {
	for _, name := range slices.AppendSeq(slices.Clone(tmpl.Functions), maps.Keys(tmpl.Refused)) {
		parsed, err := template.NewTemplate(&template.NewTemplateInput{Contents: "{{ if false }}{{ " + name + " }}{{ end }}"})
		must.NoError(t, err)
		_, err = parsed.Execute(nil)
		must.NoError(t, err)
	}
}

func instance(id string, status structs.CheckStatus, tags ...string) *structs.Service {
	return &structs.Service{Datacenter: "dc1", Instance: structs.Instance{ID: id, Name: "db", Address: id, Tags: tags, Status: status}}
}

func variable(path, key, value string) *structs.Variable {
	return &structs.Variable{Namespace: "team", Path: path, Items: structs.Secrets{key: value}, ModifyIndex: 7}
}

func renderText(text string, denied ...string) *Result {
	setup := &Setup{Namespace: "team", Region: "global", Denied: denied}
	return render(setup, newQueries(setup, func() {}), &Request{Text: text, Values: map[Need]Value{
		{OneService, "team", "db"}:      {Services: []*structs.Service{instance("a", "passing", "primary"), instance("b", "warning"), instance("c", "critical")}},
		{AllServices, "team", ""}:       {Summaries: []structs.ServiceSummary{{Name: "db", Tags: []string{"primary"}}}},
		{OneVariable, "team", "v"}:      {Variables: []*structs.Variable{variable("v", "k", "secret")}},
		{OneVariable, "team", "none"}:   {},
		{OneVariable, "other", "v"}:     {Problem: "refused"},
		{VariablesByPrefix, "team", ""}: {Variables: []*structs.Variable{variable("v", "", "")}},
		{VariablesByPrefix, "team", "consul/app"}: {Variables: []*structs.Variable{
			variable("consul/app/a", "value", "1"), variable("consul/app/b/c", "value", "2"), variable("consul/app/d", "other", "3"),
		}},
	}})
}

func TestTheCatalogAndVariablesStandInForConsul(t *testing.T) {
	addresses := func(query string) string { return "{{ range " + query + " }}{{ .Address }}{{ end }}" }
	for text, want := range map[string]string{
		addresses(`service "db"`):                   "a",
		addresses(`service "db" "passing,warning"`): "ab",
		addresses(`service "db|any"`):               "abc",
		addresses(`service "primary.db@dc2"`):       "",
		addresses(`nomadService "db"`):              "ab",
		addresses(`nomadService "primary.db"`):      "a",

		`{{ len (nomadService 1 "key" "db") }}`:                                        "1",
		`{{ range services }}{{ .Name }}{{ .Tags | join "," }}{{ end }}`:               "dbprimary",
		`{{ with nomadVar "/v" }}{{ .k }} {{ .Metadata.ModifyIndex }}{{ end }}`:        "secret 7",
		`{{ nomadVarExists "none" }} {{ range nomadVarList }}{{ .Path }}{{ end }}`:     "false v",
		`{{ range ls "app" }}{{ .Path }}{{ end }} {{ tree "app" | explode | toJSON }}`: `app/a {"a":"1","b":{"c":"2"}}`,
	} {
		result := renderText(text)
		must.Eq(t, want, result.Text+result.Failure+strings.Join(result.Missing, ""), must.Sprint(text))
	}
}

func TestWhatIsMissingIsNamedAndHidesTheErrorsThatFollow(t *testing.T) {
	result := renderText(`{{ key "a" }}{{ nomadVar "v@other" }}{{ (nomadVar "none").k.Value.Nothing }}`)
	must.Eq(t, []string{`variable "consul/a" in namespace "team"`, `variable "none", which does not exist`, `variable "v" in namespace "other": refused`}, result.Missing)
	must.Len(t, 3, result.Needs)
	must.Eq(t, "", result.Text+result.Failure)
}

func TestWhatATemplateMayNotDoFails(t *testing.T) {
	for text, want := range map[string]string{
		`{{ plugin "true" }}`: "disabled",
		`{{ "a" | writeToFile "/nonexistent/a" "" "" "0644" }}`: "disabled",
		`{{ nomadVarList }}`:                               "disabled",
		`{{ nomadService "db@elsewhere" }}`:                "another region",
		`{{ service "db?ns=a" }}`:                          "only a real Consul",
		`{{ range loop 300 }}{{ key (print .) }}{{ end }}`: "more than 256",
	} {
		must.StrContains(t, renderText(text, "nomadVarL*").Failure, want)
	}
}
