package volumespec

import (
	"regexp"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
	"golang.org/x/text/encoding/unicode"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

const plainSpec = `id = "db"
type = "csi"
plugin_id = "ebs"
capacity_min = "10GiB"
capability {
  access_mode = "single-node-writer"
  attachment_mode = "file-system"
}
parameters {
  encrypted = true
  "a/b.c" = 007
}
topology_request {
  required {
    topology {
      segments {
        zone = "a"
        rack = "1"
      }
    }
  }
}
`

func edit(from, to string) string { return strings.Replace(plainSpec, from, to, 1) }

func TestEveryFormGivesTheSameSpec(t *testing.T) {
	want := &api.VolumeSpec{
		ID: "db", PluginID: "ebs", RequestedCapacityMin: 10 << 30,
		RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: "single-node-writer", AttachmentMode: "file-system"}},
		Parameters:            map[string]string{"encrypted": "true", "a/b.c": "007"},
		RequestedTopologies:   &api.CSITopologyRequest{Required: []*api.CSITopology{{Segments: map[string]string{"zone": "a", "rack": "1"}}}},
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plainSpec)
	must.NoError(t, err)
	const jsonStart = `{"id": "db", "plugin_id": "ebs", "capacity_min": 10737418240, "parameters": {"encrypted": true, "a/b.c": "007"},`
	for name, src := range map[string]string{
		"plain":    plainSpec,
		"windows":  "\ufeff" + strings.ReplaceAll(plainSpec, "\n", "\r\n"),
		"utf-16":   utf16,
		"case":     strings.NewReplacer("csi", "CSI", "10GiB", "10 gib", "single-node", "Single-Node").Replace(plainSpec),
		"assigned": strings.ReplaceAll(plainSpec, " {", " = {"),
		"one line": `"id" = "db", plugin_id = "ebs" capacity_min = "10Gi" /* why */ parameters { encrypted = true } parameters { "a/b.c" = "007" }
			"capability" { access_mode = "single-node-writer", attachment_mode = "file-system", }
			topology_request { required { topology { segments { zone = "a" } segments { rack = 1 } } } }`,
		"json objects": jsonStart + `"capability": {"access_mode": "single-node-writer", "attachment_mode": "file-system"},
			"topology_request": {"required": {"topology": {"segments": {"zone": "a", "rack": 1}}}}}`,
		"json lists": jsonStart + `"capability": [{"access_mode": "single-node-writer", "attachment_mode": "file-system"}], "name": null,
			"topology_request": [{"required": [{"topology": [{"segments": [{"zone": "a"}, {"rack": "1"}]}]}]}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			spec, warnings, err := Parse("v.hcl", []byte(src))
			must.NoError(t, err)
			must.SliceEmpty(t, warnings)
			must.Eq(t, want, spec)
		})
	}
}

func TestTextStaysText(t *testing.T) {
	spec, _, err := Parse("v.hcl", []byte("id = \"a\"\ncontext {\nref = \"${foo}\"\nv.1 = 1.10\npem = <<-EOT\n  a\n   b\n  EOT\n}"))
	must.NoError(t, err)
	must.Eq(t, map[string]string{"ref": "${foo}", "v.1": "1.10", "pem": "a\n b\n"}, spec.Context)
}

func TestOldModesBecomeACapability(t *testing.T) {
	spec, warnings, err := Parse("v.hcl", []byte("id = \"a\"\naccess_mode = \"Multi-Node-Multi-Writer\"\nattachment_mode = \"block-device\""))
	must.NoError(t, err)
	must.Eq(t, []*api.CSIVolumeCapability{{AccessMode: "multi-node-multi-writer", AttachmentMode: "block-device"}}, spec.RequestedCapabilities)
	must.SliceLen(t, 1, warnings)
	must.StrHasPrefix(t, "v.hcl:2: top-level access_mode", warnings[0])
}

func TestRepeatedKeyWarns(t *testing.T) {
	spec, warnings, err := Parse("v.hcl", []byte(plainSpec+`id = "other"`))
	must.NoError(t, err)
	must.Eq(t, "other", spec.ID)
	must.Eq(t, []string{"v.hcl:23: id replaces the value given on line 1"}, warnings)
}

func TestBadFilesNameLineAndKey(t *testing.T) {
	for _, c := range [][2]string{
		{edit("plugin_id", "pluginId"), `v.hcl:3: unknown key "pluginId"; did you mean "plugin_id"?`},
		{edit("plugin_id", "capacity_mni"), `v.hcl:3: unknown key "capacity_mni"; did you mean "capacity_min"?`},
		{edit("file-system", "filesystem"), `v.hcl:7: capability.attachment_mode: unknown value "filesystem"; did you mean "file-system"?`},
		{edit("single-node-writer", "rwo"), "use one of single-node-reader-only, "},
		{edit(`attachment_mode = "file-system"`, ""), `v.hcl:5: "attachment_mode" is required in capability`},
		{edit("topology {", "topolgy {"), `v.hcl:15: unknown key "topolgy" in topology_request.required; did you mean "topology"?`},
		{edit("10GiB", "10X"), `v.hcl:4: capacity_min: "10X" is not a size`},
		{edit(`"10GiB"`, "10GiB"), `v.hcl:4: the value of "capacity_min" has a unit, so it needs double quotes`},
		{edit(`"ebs"`, "ebs"), `v.hcl:3: expected a value for "plugin_id"`},
		{edit(`"ebs"`, `"ebs`), `v.hcl:3: the closing quote is missing`},
		{edit(`"ebs"`, `“ebs”`), `v.hcl:3: unexpected character`},
		{edit(`"ebs"`, "\"\xe9\""), `v.hcl:3: this line is not UTF-8`},
		{edit("= true", "= [1]"), `v.hcl:10: "encrypted" in parameters must be text, not a list`},
		{edit(`"csi"`, `"host"`), "v.hcl:2: type: a dynamic host volume can only be created"},
		{plainSpec + `capacity_max = "1G"`, "v.hcl:23: capacity_max (1000000000 bytes) is below"},
		{plainSpec + "name =", `v.hcl:23: expected a value for "name"`},
		{plainSpec + "secrets {", `v.hcl:23: "secrets" is never closed`},
		{plainSpec + `access_mode = "single-node-writer"`, `v.hcl:23: "attachment_mode" is required`},
		{plainSpec + `mount_options { mount_flags = "ro" }`, "mount_options.mount_flags must be a list"},
		{"", `v.hcl:1: "id" is required`},
		{`job "x" {}`, "this is a job file"},
		{"{\n\"id\": \"a\"\n} x", "v.hcl:3: bad JSON"},
		{strings.Repeat("a {", 100_000), "levels deep"},
		{strings.Repeat("a ", 100_000) + "{}", "levels deep"},
		{"a = " + strings.Repeat("[", 100_000), "levels deep"},
		{strings.Repeat(`{"a":`, 100) + "1" + strings.Repeat("}", 100), "levels deep"},
		{strings.Repeat(" ", conf.MaxSize+1), "larger than the limit"},
	} {
		t.Run(c[1], func(t *testing.T) {
			_, _, err := Parse("v.hcl", []byte(c[0]))
			must.ErrorContains(t, err, c[1])
			must.Eq(t, errs.Invalid, errs.ClassOf(err))
		})
	}
}

func TestErrorsShowNoSecret(t *testing.T) {
	for _, secrets := range []string{`{ key = hunter2 }`, `{ key "hunter2" }`, `{ key = ["hunter2"] }`, `= "hunter2"`} {
		_, _, err := Parse("v.hcl", []byte(plainSpec+"secrets "+secrets))
		must.Error(t, err)
		must.StrNotContains(t, err.Error(), "hunter2")
	}
}

func TestExamples(t *testing.T) {
	fromHCL, _, err := Parse("volume.hcl", []byte(ExampleHCL))
	must.NoError(t, err)
	fromJSON, _, err := Parse("volume.json", []byte(ExampleJSON))
	must.NoError(t, err)
	must.Eq(t, fromHCL, fromJSON)

	uncommented := regexp.MustCompile(`(?m)^# (.*[={}].*)$`).ReplaceAllString(ExampleHCL, "$1")
	full, _, err := Parse("volume.hcl", []byte(strings.Replace(uncommented, "clone_id", "#", 1)))
	must.NoError(t, err)
	must.Eq(t, "a", full.RequestedTopologies.Required[0].Segments["zone"])
}

func TestParseClass(t *testing.T) {
	class, err := ParseClass("c.hcl", []byte(`name = "fast" plugin_id = "ebs" default = true mutable_parameters { iops = 3000 }`))
	must.NoError(t, err)
	must.Eq(t, &api.VolumeClassSpec{Name: "fast", PluginID: "ebs", Default: true, MutableParameters: map[string]string{"iops": "3000"}}, class)

	_, err = ParseClass("c.hcl", []byte(`name = "fast"`))
	must.EqError(t, err, `c.hcl:1: "plugin_id" is required`)
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{plainSpec, ExampleHCL, ExampleJSON, "id = <<-A\n x\n A\naccess_mode = \"x\""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, src string) {
		spec, _, err := Parse("v.hcl", []byte(src))
		if err != nil {
			must.Eq(t, errs.Invalid, errs.ClassOf(err))
			must.StrHasPrefix(t, "v.hcl:", err.Error())
			return
		}
		must.NotEq(t, "", spec.ID)
		must.NonNegative(t, spec.RequestedCapacityMin)
	})
}

func TestHeredocs(t *testing.T) {
	const content = "script = <<INNER \t\nINNER\n"
	const src = "id = \"a\"\nname = <<EOT\n" + content + "EOT"
	for _, src := range []string{src, src + "\n", strings.ReplaceAll(src, "\n", "\r\n")} {
		spec, _, err := Parse("v.hcl", []byte(src))
		must.NoError(t, err)
		must.Eq(t, content, spec.Name)
	}
	_, _, err := Parse("v.hcl", []byte(strings.Replace(src, "<<EOT", "<<EOT ", 1)))
	must.ErrorContains(t, err, "v.hcl:2: a heredoc starts with a marker")
}

func TestACommentCannotSwallowKeysAfterALoneCR(t *testing.T) {
	_, _, err := Parse("v.hcl", []byte("id = \"a\"\n# a note\rname = \"b\"\r"))
	must.ErrorContains(t, err, "v.hcl:2: a line ends in CR alone")
}
