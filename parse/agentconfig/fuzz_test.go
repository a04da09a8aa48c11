package agentconfig

import (
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/parse/aclrules"
	"github.com/pannier-io/pannier/parse/volumespec"
	"github.com/pannier-io/pannier/structs/errs"
)

// FuzzFiles gives any text to each reader of HCL1 and JSON files, which may only refuse it as invalid.
func FuzzFiles(f *testing.F) {
	for _, seed := range []string{
		volumespec.ExampleHCL, volumespec.ExampleJSON,
		"id = <<-A\n x\n A\ncapacity_min = \"1,024.5 GiB\"",
		"name = \"c\"\nplugin_id = \"p\"\nparameters { a = 1 }",
		"namespace \"a-*\" {\npolicy = \"read\"\ncapabilities = [\"csi-mount-volume\"]\n}\nnode { policy = \"write\" }",
		"data_dir = \"/d\"\nports { http = 1 }\nserver {\nenabled = true\nheartbeat_grace = \"1m\"\nserver_join { retry_join = [\"a:1\"] }\n}",
		"client {\nreserved { reserved_ports = \"1,5-9\" }\noptions = { \"driver.denylist\" = \"exec\" }\n}\nplugin \"docker\" { config { allow_privileged = true } }",
		`{"client": [{"enabled": true, "meta": {"a": 1.5}}], "plugin": {"raw_exec": {"config": {"enabled": "true"}}}, "//": null}`,
		"1, 5-9", "a.b:80 [::1]:1 10.0.0.1",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		src := []byte(text)
		_, badAgent := Default().merge("a.hcl", src)
		_, _, badVolume := volumespec.Parse("v.hcl", src)
		_, badClass := volumespec.ParseClass("c.hcl", src)
		_, _, badRules := aclrules.Parse(text)
		for _, err := range []error{badAgent, badVolume, badClass, badRules} {
			if err != nil {
				must.Eq(t, errs.Invalid, errs.ClassOf(err), must.Sprint(err))
			}
		}
		// A template would look at the machine's interfaces.
		if !strings.Contains(text, "{{") {
			addresses, err := parseAddresses(text, 1)
			must.Eq(t, err == nil, len(addresses) > 0)
		}
		ports, _ := parsePorts(text)
		for _, port := range ports {
			must.Between(t, 1, port, maxPort)
		}
	})
}
