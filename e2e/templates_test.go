//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/harness"
)

func item(path, key string) string {
	return fmt.Sprintf(`{{ with nomadVar %q }}{{ .%s }}{{ end }}`, path, key)
}

func TestTemplatesFollowVariablesAndNoOutageRestartsTheirTask(t *testing.T) {
	d := startDiscovery(t, harness.Options{Clients: []string{"a"}})
	put := func(path, item string) { d.CLI("var", "put", "-force", path, item) }
	script := "change_mode = \"script\"\nchange_script {\ncommand = \"/bin/cp\"\nargs = [\"/local/script\", \"${NOMAD_TASK_DIR}/copy\"]\n}"
	d.runGroup("app", "restart { delay = \"10ms\" }\n"+shellTask("task", `echo "start $PASSWORD"`,
		templateBlock("secrets/env", "PASSWORD="+item("nomad/jobs/app", "password")+"\n"+`# {{ timestamp "2006-01-02T15:04:05.999999999" }}`, "env = true")+
			templateBlock("local/signal", item("nomad/jobs/app/group", "v"), "change_mode = \"signal\"\nchange_signal = \"SIGHUP\"")+
			templateBlock("local/script", item("nomad/jobs/app/group/task", "v"), script)+
			templateBlock("local/noop", `{{ range tree "app" }}{{ .Key }}={{ .Value }};{{ end }}{{ keyOrDefault "none" "default" }}`, `change_mode = "noop"`)))
	put("nomad/jobs/app/group", "v=1")
	put("nomad/jobs/app/group/task", "v=1")
	d.awaitEvent("app", `Waiting for variable "nomad/jobs/app", which does not exist`)
	put("nomad/jobs/app", "password=first")
	alloc := d.running("app")
	d.awaitOutput(alloc, "start first\n")

	put("consul/app/a/b", "value=c")
	d.awaitFile(alloc, "local/noop", "a/b=c;default")
	put("nomad/jobs/app/group/task", "v=2")
	d.awaitFile(alloc, "local/copy", "2")
	put("nomad/jobs/app/group", "v=2")
	d.awaitOutput(alloc, "start first\nhangup\n")
	put("nomad/jobs/app", "password=second")
	d.awaitOutput(alloc, "start first\nhangup\nstart second\n")
	d.Until("the renderer to end", func() bool { return len(d.A.Processes("/proc/self/exe", "pannier-templates")) == 0 })

	// Each later change shows that all the templates have been rendered again.
	d.restartAgent(d.A)
	put("consul/app/a/b", "value=d")
	d.awaitFile(alloc, "local/noop", "a/b=d;default")
	d.restartAgent(d.Servers[0])
	d.Leader()
	d.CLI("var", "purge", "nomad/jobs/app/group")
	put("consul/app/a/b", "value=e")
	d.awaitFile(alloc, "local/noop", "a/b=e;default")
	must.Eq(t, "start first\nhangup\nstart second\n", d.Output(alloc.ID))

	// With no servers, and a new agent, a task that dies starts again with what it had.
	d.Must(d.Servers[0].StopAgent(d.Ctx, syscall.SIGKILL))
	d.restartAgent(d.A)
	d.Must(d.A.Signal(d.A.Processes("/bin/sh", "-c")[0], syscall.SIGKILL))
	d.awaitFile(alloc, "../alloc/logs/task.stdout.0", "start first\nhangup\nstart second\nstart second\n")
	d.Must(d.Servers[0].StartAgent())
}

func TestATemplateStaysInsideItsTask(t *testing.T) {
	d := startDiscovery(t, harness.Options{Clients: []string{"a"}})
	d.CLI("var", "put", "nomad/jobs/other", "password=theirs")
	d.CLI("var", "put", "nomad/jobs/leak", "password=hunter2")
	outside := filepath.Join(d.Dir, "outside")
	d.Must(os.WriteFile(outside, []byte("private"), 0o644))
	link := fmt.Sprintf("task \"link\" {\ndriver = \"exec\"\nlifecycle { hook = \"prestart\" }\nconfig {\ncommand = \"/bin/ln\"\nargs = [\"-s\", %q, \"/alloc/link\"]\n}\n}\n", outside)
	for id, c := range map[string]struct{ text, says string }{
		"nosy":   {item("nomad/jobs/other", "password"), "the task may not read it"},
		"path":   {fmt.Sprintf("{{ file %q }}", outside), "no such file"},
		"up":     {`{{ file "../../../../outside" }}`, "names no file in the task's folder"},
		"link":   {`{{ file "alloc/link" }}`, "path escapes"},
		"memory": {`{{ sprig_repeat 2000000000 "xx" }}`, "MiB of memory"},
		"output": {`{{ sprig_repeat 500000 "0123456789" }}`, "larger than 4 MiB"},
		"vault":  {`{{ with secret "kv/a" }}{{ end }}`, "has no vault block"},
		"leak":   {`{{ with nomadVar "nomad/jobs/leak" }}{{ parseInt .password.Value }}{{ end }}`, `parsing "[redacted]"`},
	} {
		d.runGroup(id, link+shellTask("task", "true", templateBlock("local/out", c.text, "")))
		d.awaitEvent(id, c.says)
		d.StopJob(id)
	}

	source := strings.NewReplacer(`"/bin/ln"`, `"/bin/sh"`, `["-s", `, `["-c", "echo '{{ env \"NOMAD_JOB_ID\" | sprig_upper }}' > /alloc/source", `).Replace(link)
	d.runGroup("source", source+shellTask("task", "cat /local/out", "template {\nsource = \"${NOMAD_ALLOC_DIR}/source\"\ndestination = \"local/out\"\n}"))
	d.awaitOutput(d.running("source"), "SOURCE\n")
}

func TestVariablesThroughNomadsSDKAndTheCLI(t *testing.T) {
	d := startDiscovery(t, harness.Options{Clients: []string{}})
	variables := sdkAt(t, d.World, d.Server(), "").Variables()
	made := withMeta(variables.CheckedCreate(&nomad.Variable{Path: "db/main", Items: nomad.VariableItems{"password": "été\n"}}, nil))(t)
	_, _, err := variables.CheckedCreate(&nomad.Variable{Path: "db/main", Items: nomad.VariableItems{"a": "b"}}, nil)
	conflict, _ := errors.AsType[nomad.ErrCASConflict](err)
	must.Eq(t, made, conflict.Conflict)
	must.Eq(t, "été\n", d.CLI("var", "get", "-item", "password", "db/main"))
	says(t, d.World, false, "var put db/main a=b", fmt.Sprint("-check-index ", made.ModifyIndex))
	says(t, d.World, true, fmt.Sprint("var put -check-index ", made.ModifyIndex, " db/main a=b"))
	_, err = variables.CheckedDelete("db/main", made.ModifyIndex, nil)
	must.ErrorContains(t, err, "cas conflict")

	// What get prints, put takes back.
	file := filepath.Join(d.Dir, "variable.json")
	d.Must(os.WriteFile(file, []byte(strings.Replace(d.CLI("var", "get", "-json", "db/main"), `"b"`, `"c"`, 1)), 0o600))
	says(t, d.World, true, "var put @"+file)
	says(t, d.World, false, "var put @"+file, "exists at index")
	d.Must(os.WriteFile(file, []byte("path = \"db/other\"\nitems {\n n = 1\n}\n"), 0o600))
	says(t, d.World, true, "var put @"+file)
	must.Eq(t, nomad.VariableItems{"a": "c"}, withMeta(variables.GetVariableItems("db/main", nil))(t))
	must.Len(t, 1, withMeta(variables.PrefixList("db/o", nil))(t))
	says(t, d.World, true, "var list db", "db/main", "db/other")
	says(t, d.World, true, "var purge db/main")
	must.Nil(t, withMeta(variables.Peek("db/main", nil))(t))
}

func TestATaskReachesTheAPIAsItself(t *testing.T) {
	d := startDiscovery(t, harness.Options{Clients: []string{"a"}})
	d.CLI("var", "put", "nomad/jobs/app", "v=mine")
	d.CLI("var", "put", "nomad/jobs/other", "v=theirs")
	identities := "identity {\nenv = true\nfile = true\n}\nidentity {\nname = \"cloud\"\naud = [\"cloud\"]\nttl = \"10s\"\nfile = true\nchange_mode = \"signal\"\nchange_signal = \"SIGHUP\"\n}"
	d.runGroup("app", shellTask("task", `[ "$NOMAD_TOKEN" = "$(cat /secrets/nomad_token)" -a -S /secrets/api.sock -a -w /secrets/api.sock ] && echo given`, identities))
	alloc := d.running("app")
	own, forCloud := d.fileText(alloc, "secrets/nomad_token"), d.fileText(alloc, "secrets/nomad_cloud.jwt")
	read := func(token, path string) error {
		folder, err := os.Open(filepath.Join(d.A.AgentProc(), "root", d.taskFile(alloc, "secrets")))
		d.Must(err)
		defer folder.Close()
		client := value(nomad.NewClient(&nomad.Config{Address: fmt.Sprintf("unix:///proc/self/fd/%d/api.sock", folder.Fd()), SecretID: token}))(t)
		defer client.Close()
		_, _, err = client.Variables().Read(path, nil)
		return err
	}
	must.NoError(t, read(own, "nomad/jobs/app"))
	for _, refused := range [][2]string{{own, "nomad/jobs/other"}, {"", "nomad/jobs/app"}, {forCloud, "nomad/jobs/app"}, {own + "x", "nomad/jobs/app"}} {
		must.Eq(t, 403, sdkStatus(read(refused[0], refused[1])))
	}
	d.CLI("operator", "keys", "rotate")
	d.restartAgent(d.A)
	d.Await("the socket to answer", func() error { return read(own, "nomad/jobs/app") })
	d.Until("a new token", func() bool { return strings.HasPrefix(d.Output(alloc.ID), "given\nhangup\n") })
	must.NotEq(t, forCloud, d.fileText(alloc, "secrets/nomad_cloud.jwt"))
}
