package jobspec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"golang.org/x/text/encoding/unicode"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/errs"
)

const database = `
variable "size" { default = "20GiB" }
locals {
  ports = { db = 5432, admin = local.admin }
  admin = 0
}
job "pg" {
  constraint { distinct_hosts = true }
  constraint {
    attribute = "${attr.kernel.version}"
    version   = ">= 5.4"
  }
  group "db" {
    count = 3
    disconnect { stop_on_client_after = "10s" }
    network {
      dynamic "port" {
        for_each = local.ports
        labels   = [port.key]
        content { static = port.value }
      }
    }
    volume "data" {
      type            = "CSI"
      source          = "pg"
      access_mode     = "Single-Node-Writer"
      attachment_mode = "file-system"
      mode            = 0770
      provision { size = var.size }
    }
    task "pg" {
      driver = "docker"
      config {
        image = "postgres"
        mount {
          type = "tmpfs"
          tmpfs_options { size = 1000 }
        }
      }
      env { DEBUG = true }
      template {
        destination = "local/a"
        data        = <<-EOT
          one
          two
        EOT
      }
    }
  }
}
`

func mustParse(t *testing.T, src string, options Options) *api.Job {
	t.Helper()
	job, err := Parse("a.hcl", []byte(src), options)
	must.NoError(t, err)
	return job
}

func mustRefuse(t *testing.T, src string, options Options, want string) {
	t.Helper()
	_, err := Parse("a.hcl", []byte(src), options)
	must.ErrorContains(t, err, want)
	must.Eq(t, errs.Invalid, errs.ClassOf(err))
}

// jobWithMeta returns a job whose meta key v is the expression, on line 3.
func jobWithMeta(expression string) string {
	return "job \"j\" {\nmeta {\nv = " + expression + "\n}\n}\n"
}

func TestParse(t *testing.T) {
	job := mustParse(t, database, Options{})
	must.Eq(t, "pg", *job.ID)
	must.Nil(t, job.Type)
	must.Eq(t, []*api.Constraint{
		{Operand: "distinct_hosts", RTarget: "true"},
		{LTarget: "${attr.kernel.version}", Operand: "version", RTarget: ">= 5.4"},
	}, job.Constraints)

	group := job.TaskGroups[0]
	must.Eq(t, 3, *group.Count)
	must.Eq(t, 10*time.Second, *group.Disconnect.StopOnClientAfter)
	must.Eq(t, []api.Port{{Label: "db", Value: 5432}}, group.Networks[0].ReservedPorts)
	must.Eq(t, []api.Port{{Label: "admin"}}, group.Networks[0].DynamicPorts)
	must.Eq(t, &api.VolumeRequest{
		Name: "data", Type: "csi", Source: "pg", AccessMode: "single-node-writer", AttachmentMode: "file-system",
		Mode: "770", Provision: &api.VolumeProvision{SizeBytes: new(int64(20 << 30))},
	}, group.Volumes["data"])

	task := group.Tasks[0]
	config, err := json.Marshal(task.Config)
	must.NoError(t, err)
	must.EqJSON(t, `{"image":"postgres","mount":[{"type":"tmpfs","tmpfs_options":[{"size":1000}]}]}`, string(config))
	must.Eq(t, map[string]string{"DEBUG": "true"}, task.Env)
	must.Eq(t, "one\ntwo\n", *task.Templates[0].EmbeddedTmpl)
}

func TestOtherWaysToSaveAJob(t *testing.T) {
	want := mustParse(t, database, Options{})
	bare, err := json.Marshal(want)
	must.NoError(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(database)
	must.NoError(t, err)
	for name, src := range map[string]string{
		"byte-order mark":  "\ufeff" + database,
		"utf-16":           utf16,
		"no final newline": strings.TrimSpace(database),
		"json with points": strings.Replace(string(bare), `"Count":3`, `"Count":3.0`, 1),
		"json":             string(bare),
		"json in request":  `{"Job": ` + string(bare) + `}`,
		"json with extras": `{"NomadTokenID": "", ` + string(bare[1:]),
	} {
		t.Run(name, func(t *testing.T) { must.Eq(t, want, mustParse(t, src, Options{})) })
	}
}

func TestCRLFStaysOnlyInHeredocs(t *testing.T) {
	want := mustParse(t, database, Options{})
	want.TaskGroups[0].Tasks[0].Templates[0].EmbeddedTmpl = new("one\r\ntwo\r\n")
	must.Eq(t, want, mustParse(t, strings.ReplaceAll(database, "\n", "\r\n"), Options{}))
}

func TestHeredocsAreReadAsWritten(t *testing.T) {
	const content = "script = <<INNER \t\nfor DOS\r\nINNER\n"
	must.Eq(t, content, mustParse(t, jobWithMeta("<<EOT\n"+content+"EOT"), Options{}).Meta["v"])
	// This one ends its file, with no newline after it.
	options := Options{VarText: "x = <<EOT\n" + content + "EOT"}
	must.Eq(t, content, mustParse(t, "variable \"x\" {}\n"+jobWithMeta("var.x"), options).Meta["v"])
}

func TestLoneTaskGetsAGroup(t *testing.T) {
	job := mustParse(t, "job \"j\" {\ntask \"t\" { driver = \"exec\" }\n}", Options{})
	must.Eq(t, "t", *job.TaskGroups[0].Name)
	must.Eq(t, "t", job.TaskGroups[0].Tasks[0].Name)
}

func TestExpressions(t *testing.T) {
	for _, c := range [][2]string{
		{`"${node.unique.name}-${upper("a")}"`, "${node.unique.name}-A"},
		{`"${meta.my-key} ${CSI_ENDPOINT} ${env["a.b"]}"`, `${meta.my-key} ${CSI_ENDPOINT} ${env["a.b"]}`},
		{`node.class`, "${node.class}"},
		{`"$${NOMAD_PORT_x}"`, "${NOMAD_PORT_x}"},
		{`join(",", [for node in ["a", "b"] : "${node}@${NOMAD_DC}"])`, "a@${NOMAD_DC},b@${NOMAD_DC}"},
		{`"%{for x in [1, 2]}${x}%{endfor}"`, "12"},
		{`join("", [{ a = "x" }, { a = "y" }][*].a)`, "xy"},
		{`try(var.missing, "fallback")`, "fallback"},
		{`convert("3", number) + length("ab")`, "5"},
		{`format("%03d-%s", 7, "a")`, "007-a"},
		{`uuidv5("dns", "www.example.com")`, "2ed6657d-e927-568b-95e1-2665a8aea6a2"},
		{`base64decode(base64encode("é"))`, "é"},
		{`md5("")`, "d41d8cd98f00b204e9800998ecf8427e"},
		{`jsonencode(yamldecode("a: [1, x, true]"))`, `{"a":[1,"x",true]}`},
		{`yamlencode(jsondecode("{\"a\": 10000000}"))`, "a: 10000000\n"},
		{`regex_replace(replace("a-b", "-", "_"), "[ab]", "$0$0")`, "aa_bb"},
	} {
		t.Run(c[0], func(t *testing.T) { must.Eq(t, c[1], mustParse(t, jobWithMeta(c[0]), Options{}).Meta["v"]) })
	}
}

func TestVariableSourcesInOrder(t *testing.T) {
	src := `variable "x" { default = "default" }` + "\n" + jobWithMeta("var.x")
	path := filepath.Join(t.TempDir(), "vars.json")
	must.NoError(t, os.WriteFile(path, []byte(`{"x": "file"}`), 0o600))

	var options Options
	expect := func(want string) { must.Eq(t, want, mustParse(t, src, options).Meta["v"]) }
	expect("default")
	options.Environ = []string{"NOMAD_VAR_x=nomad", "NOMAD_VAR_undeclared=1"}
	expect("nomad")
	options.Environ = []string{"PANNIER_VAR_x=pannier", "NOMAD_VAR_x=nomad"}
	expect("pannier")
	options.VarFiles = []string{path}
	expect("file")
	options.VarText = `x = "text"`
	expect("text")
	options.Vars = []string{"x=007=[a"}
	expect("007=[a")
}

func TestVariableTypesAndRules(t *testing.T) {
	src := `variable "zones" {
  type = list(string)
  validation {
    condition     = length(var.zones) > 0
    error_message = "Name a zone."
  }
}
variables { n = 1 }
` + jobWithMeta(`"${var.zones[0]}${var.n + 1}"`)
	must.Eq(t, "a3", mustParse(t, src, Options{Vars: []string{`zones=["a"]`, "n=2"}}).Meta["v"])
	mustRefuse(t, src, Options{}, `a.hcl:1: variable "zones" has no value`)
	mustRefuse(t, src, Options{Vars: []string{"zones=[]"}}, `a.hcl:3: variable "zones": Name a zone.`)
	mustRefuse(t, src, Options{Vars: []string{"n=x"}}, `-var: variable "n" must be of type number`)
	mustRefuse(t, src, Options{Vars: []string{"zone=a"}}, `did you mean "zones"?`)
}

func TestFileFunctionsNeedPermission(t *testing.T) {
	dir := t.TempDir()
	must.NoError(t, os.WriteFile(filepath.Join(dir, "motd"), []byte("hello"), 0o600))
	src := jobWithMeta(`"${file("motd")} ${fileexists("none")} ${join("", fileset("` + dir + `", "m*"))}"`)
	job, err := Parse(filepath.Join(dir, "a.hcl"), []byte(src), Options{AllowFiles: true})
	must.NoError(t, err)
	must.Eq(t, "hello false motd", job.Meta["v"])

	for name := range (files{}).functions() {
		mustRefuse(t, jobWithMeta(fmt.Sprintf("%s(%q)", name, filepath.Join(dir, "motd"))), Options{}, "file functions are off")
	}
}

func TestBadFilesNameLineAndKey(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(database, from, to, 1) }
	for _, c := range [][2]string{
		{edit("count", "cuont"), `a.hcl:14: unknown key "cuont" in job.group; did you mean "count"?`},
		{edit("count = 3", "count = 1.5"), `a.hcl:14: job.group.count: "1.5" is not a whole number`},
		{edit(`"10s"`, "10"), `a.hcl:15: job.group.disconnect.stop_on_client_after: "10" is not a duration`},
		{edit("Node-Writer", "node-writter"), `a.hcl:26: job.group.volume.access_mode: unknown value "Single-node-writter"; did you mean "single-node-writer"?`},
		{edit(`"docker"`, "docker"), `a.hcl:32: driver: unknown name "docker"; text needs double quotes`},
		{edit(`driver = "docker"`, ""), `a.hcl:31: "driver" is required in job.group.task`},
		{edit("count = 3", "count = -1"), `a.hcl:14: job.group.count: "-1" is negative`},
		{edit(`"docker"`, `"dokcer"`), `a.hcl:32: driver "dokcer" is not supported; did you mean "docker"?`},
		{edit("size = 1000", "sise = 1"), `a.hcl:37: key "sise" in docker config.mount.tmpfs_options is unknown or not supported; did you mean "size"?`},
		{edit(`group "db"`, "group"), `a.hcl:13: job.group needs one name`},
		{edit("count = 3", "disconnect {}"), `a.hcl:15: job.group.disconnect is already given on line 14`},
		{edit("var.size", "var.sise"), `a.hcl:29: size: there is no "var.sise"; did you mean "size"?`},
		{edit("var.size", `"${vars.size}"`), `did you mean "var"?`},
		{edit("admin = 0", "admin = local.ports"), "depends on itself"},
		{edit("job ", "jobs "), `a.hcl:7: unknown key "jobs" at the top level; did you mean "job"?`},
		{edit("<<-EOT", "<<-EOT \t"), "a.hcl:43: a heredoc starts with a marker"},
		{edit("count = 3", "# a note\rcount = 3"), "a.hcl:14: a line ends in CR alone"},
		{database + `job "two" {}`, "only one job"},
		{"", "a.hcl:1: the file has no job block"},
		{`plugin_id = "x"`, "this is a volume spec"},
		{"{\"ID\": \"j\",\n\"Priorty\": 0}", `a.hcl:2: unknown key "Priorty"; did you mean "Priority"?`},
		{"// note\n{}", "a.hcl:1: bad JSON"},
		{"{\"ID\": \"j\",\n}", "a.hcl:2: bad JSON"},
	} {
		t.Run(c[1], func(t *testing.T) { mustRefuse(t, c[0], Options{}, c[1]) })
	}
}

func TestNoFileExhaustsTheParser(t *testing.T) {
	const many = 10_000
	doubling := func(form string) string {
		src := "locals {\nv0 = \"0123456789\"\n"
		for i := range 60 {
			src += fmt.Sprintf("v%d = %s\n", i+1, strings.ReplaceAll(form, "@", fmt.Sprint("local.v", i)))
		}
		return src + "}\n" + jobWithMeta("1")
	}
	nestedDynamic := strings.Repeat("dynamic \"meta\" {\nfor_each = range(1000)\ncontent {\n", 4) + strings.Repeat("}\n}\n", 4)
	for name, c := range map[string][2]string{
		"size":            {strings.Repeat("#", MaxSize+1), "larger than the limit"},
		"brackets":        {jobWithMeta(strings.Repeat("[", many)), "levels deep"},
		"mismatched":      {jobWithMeta(strings.Repeat("(]", many)), "levels deep"},
		"blocks":          {strings.Repeat("a {\n", many), "levels deep"},
		"unary":           {jobWithMeta(strings.Repeat("!", many) + "true"), "more than 1000 parts"},
		"sum":             {jobWithMeta("(" + strings.Repeat("1 +\n", many) + "1)"), "more than 1000 parts"},
		"sum in for":      {jobWithMeta("{for x in [] : x => " + strings.Repeat("1 +\n", many) + "1}"), "more than 1000 parts"},
		"directives":      {jobWithMeta(`"` + strings.Repeat("%{if true}", many) + `"`), "more than 1000 parts"},
		"text doubles":    {doubling(`"${@}${@}"`), "computes too much"},
		"list doubles":    {doubling(`[@, @]`), "computes too much"},
		"loops":           {jobWithMeta(`[for a in range(999) : [for b in range(999) : [for c in range(999) : 1 if false]]]`), "computes too much"},
		"dynamic":         {"job \"j\" {\n" + nestedDynamic + "}", "computes too much"},
		"number":          {jobWithMeta("1e99999999"), "computes too much"},
		"number text":     {jobWithMeta(`"1e99999999" % 7`), "computes too much"},
		"width":           {jobWithMeta(`format("%99999999999d", 1)`), "computes too much"},
		"indent":          {jobWithMeta(`indent(99999999999, "a\nb")`), "computes too much"},
		"product":         {jobWithMeta(`setproduct(range(999), range(999), range(999))`), "computes too much"},
		"deep json":       {jobWithMeta(`jsondecode("` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + `")`), "levels deep"},
		"wide tuple":      {jobWithMeta("tolist([" + strings.Repeat("1,", many) + "])"), "computes too much"},
		"number in list":  {jobWithMeta(`formatlist("%d", ["1e99999999"])`), "computes too much"},
		"number in set":   {jobWithMeta(`convert(["1e99999999"], set(number))`), "computes too much"},
		"number as input": {"variable \"v\" {\ntype = set(number)\ndefault = [\"1e99999999\"]\n}\n" + jobWithMeta("1"), "too large"},
		"not a number":    {jobWithMeta("log(-1, 2)"), "log has no result"},
		"large pattern":   {jobWithMeta(`regex("(?:abcdefghijk){1000}", "")`), "computes too much"},
		"many patterns":   {jobWithMeta(`[for i in range(999) : regexall("(?:abcdefgh){1000}", "")]`), "computes too much"},
		"long match":      {jobWithMeta(`regex_replace(format("%99999s", ""), "(?: ?){999}x", "")`), "computes too much"},
		"long searches":   {jobWithMeta(`regex_replace(format("%99999s", ""), " *x| ", "")`), "computes too much"},
		"yaml cycle":      {jobWithMeta(`yamldecode("&a [*a]")`), "too large or too deep"},
	} {
		t.Run(name, func(t *testing.T) { mustRefuse(t, c[0], Options{}, c[1]) })
	}
}

func TestAPatternMayGoOverALargeFile(t *testing.T) {
	job := mustParse(t, jobWithMeta(`regex_replace(format("é%99999s", "b"), "^é|\\s|\\b", "")`), Options{})
	must.Eq(t, "b", job.Meta["v"])
}

func TestABareNameInEnvIsLeftForTheNode(t *testing.T) {
	job := mustParse(t, "job \"a\" {\ntask \"t\" {\ndriver = \"exec\"\nenv { DIR = HOME }\n}\n}", Options{})
	must.Eq(t, map[string]string{"DIR": "${HOME}"}, job.TaskGroups[0].Tasks[0].Env)
}
