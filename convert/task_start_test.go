package convert

import (
	"testing"

	"github.com/shoenig/test/must"
)

func dockerTask(config string) extras {
	return extras{group: "network {\nport \"db\" {}\n}\ntask \"d\" {\ndriver = \"docker\"\nconfig {\nimage = \"a\"\n" + config + "\n}\n}"}
}

func templated(data, destination, more string) extras {
	return extras{task: "template {\ndata = \"" + data + "\"\ndestination = \"" + destination + "\"\n" + more + "\n}"}
}

func TestWhatCouldNeverStartIsRefused(t *testing.T) {
	dockerTask(`ports = ["db", "${meta.port}"]`).mustConvert(t)
	_, _, err := dockerTask(`ports = ["bd"]`).convert(t)
	must.EqError(t, err, `group "g": task "d": config.ports: the group's network has no port "bd"`)

	templated(`{{ env \"KEY\" }}=b`, "local/env", "env = true").mustConvert(t)
	_, _, err = templated(`A=b\nsecret`, "local/env", "env = true").convert(t)
	must.EqError(t, err, `group "g": task "t": template "local/env": line 2 is not of the form KEY=value`)
}

func TestATemplateAmongTheHostsFilesNeedsNoWarning(t *testing.T) {
	_, warnings, err := templated("a", "/etc/app.conf", "").convert(t)
	must.NoError(t, err)
	must.SliceEmpty(t, warnings)
}

func TestAnObjectAndABlockAreTheSameConfig(t *testing.T) {
	objects := dockerTask("args = []\nlabels = { a = \"b\" }\nlogging = { config = { tag = \"x\" } }").mustConvert(t)
	blocks := dockerTask("args = []\nlabels { a = \"b\" }\nlogging {\nconfig { tag = \"x\" }\n}").mustConvert(t)
	must.True(t, objects.SameSpec(blocks))
}
