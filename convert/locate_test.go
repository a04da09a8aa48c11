package convert

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/parse/jobspec"
	"github.com/pannier-io/pannier/parse/volumespec"
	"github.com/pannier-io/pannier/structs/errs"
)

const locatedJob = `job "j" {
  # job
  group "first" {
    task "t" {
      driver = "exec"
      config { command = "true" }
    }
  }
  group "second" {
    # group
    volume "v" {
      type            = "csi"
      source          = "disk"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
      # volume
    }
    task "t" {
      driver = "exec"
      config {
        command = "true"
        # config
      }
      # task
    }
  }
}`

// mustNameLine wants err to begin with the line of src that is marked with a "!".
func mustNameLine(t *testing.T, src string, err error) {
	t.Helper()
	before, _, marked := strings.Cut(src, "!")
	must.True(t, marked)
	must.Eq(t, errs.Invalid, errs.ClassOf(err))
	must.StrHasPrefix(t, fmt.Sprintf("file:%d: ", strings.Count(before, "\n")+1), err.Error())
}

func jobError(t *testing.T, src string) error {
	t.Helper()
	file, err := jobspec.Read("file", []byte(strings.ReplaceAll(src, "!", "")), jobspec.Options{})
	must.NoError(t, err)
	_, _, err = Job(file.Job)
	must.Error(t, err)
	return file.Locate(err)
}

func TestABadJobNamesItsLine(t *testing.T) {
	const modes = "type = \"csi\"\naccess_mode = \"single-node-writer\"\nattachment_mode = \"file-system\"\n"
	for name, c := range map[string]struct{ place, text string }{
		"range":               {"job", "!priority = 101"},
		"refused block":       {"job", "!multiregion {}"},
		"refused key":         {"group", "update {\n!canary = 1\n}"},
		"inherited from job":  {"job", "update {\nmax_parallel = 1\n!min_healthy_time = \"1h\"\n}"},
		"inherited by task":   {"group", "restart {\n!interval = \"0s\"\n}"},
		"count":               {"group", "!count = 10001"},
		"lease":               {"group", "disconnect {\n!stop_on_client_after = \"1ms\"\n}"},
		"port":                {"group", "network {\nport \"a\" { static = 1 }\nport \"b\" {\n!static = 70000\n}\n}"},
		"second constraint":   {"group", "constraint { distinct_hosts = true }\nconstraint {\n!attribute = \"${node.colour}\"\n}"},
		"source twice":        {"group", "volume \"w\" {\n" + modes + "!source = \"disk\"\n}"},
		"missing key":         {"group", "!volume \"w\" {\n" + modes + "}"},
		"label twice":         {"group", "task \"u\" {\ndriver = \"exec\"\nconfig { command = \"x\" }\n}\n!task \"u\" { driver = \"exec\" }"},
		"lone task":           {"job", "task \"u\" {\n!driver = \"qemu\"\n}"},
		"file mode":           {"volume", "!mode = \"999\""},
		"driver config":       {"config", "!work_dir = \"here\""},
		"second docker mount": {"group", "task \"u\" {\ndriver = \"docker\"\nconfig {\nimage = \"x\"\nmount { target = \"/a\" }\nmount {\ntarget = \"/b\"\n!readonly = \"perhaps\"\n}\n}\n}"},
		"key with a dot":      {"task", "env {\na = 1\n}\n!env = { \"a.b=\" = 1 }"},
		"second service":      {"group", "service { name = \"a\" }\nservice {\n!connect {}\n}"},
		"disk size":           {"group", "ephemeral_disk {\n!size = 99999999999\n}"},
		"resources":           {"task", "resources {\ncpu = 5\n!memory = 1\n}"},
		"second mount":        {"task", "volume_mount {\nvolume = \"v\"\ndestination = \"/a\"\n}\nvolume_mount {\n!volume = \"w\"\ndestination = \"/b\"\n}"},
		"second template":     {"task", "template {\ndata = \"x\"\ndestination = \"a\"\n}\ntemplate {\n!data = \"{{ kee 1 }}\"\ndestination = \"b\"\n}"},
	} {
		t.Run(name, func(t *testing.T) {
			src := strings.Replace(locatedJob, "# "+c.place, c.text, 1)
			mustNameLine(t, src, jobError(t, src))
		})
	}
}

func TestEachRefusalOfAJobHasItsOwnLine(t *testing.T) {
	src := strings.NewReplacer("# job", "multiregion {}", "# task", "schedule {}").Replace(locatedJob)
	lines := strings.Split(jobError(t, src).Error(), "\n")
	must.Len(t, 2, lines)
	must.StrHasPrefix(t, "file:2: multiregion ", lines[0])
	must.StrHasPrefix(t, `file:24: group "second": task "t": schedule `, lines[1])
}

func TestABadJSONJobNamesItsLine(t *testing.T) {
	const src = `{"Job": {"ID": "j", "TaskGroups": [
  {"Name": "first", "Tasks": [{"Name": "t", "Driver": "exec", "Config": {"command": "true"}}]},
  {"Name": "second", %s
   "Tasks": [{"Name": "t", "Driver": "exec", "Config": {"command": "true"}, %s
              "User": ""}]}
]}}`
	for _, src := range []string{
		fmt.Sprintf(src, "\n!\"Count\": 10001,", ""),
		fmt.Sprintf(src, "\"Volumes\": {\"v\": {\n!\"Source\": \"a/b\"}},", ""),
		fmt.Sprintf(src, "", "\"Resources\": {\n!\"MemoryMB\": 1},"),
	} {
		mustNameLine(t, src, jobError(t, src))
	}
}

func TestABadVolumeSpecNamesItsLine(t *testing.T) {
	const start = "plugin_id = \"p\"\ncapability {\naccess_mode = \"single-node-writer\"\nattachment_mode = \"file-system\"\n}\n"
	for _, rest := range []string{
		`!id = "a/b"`,
		"id = \"v\"\n!pool = true",
		"id = \"v\"\n!secrets { \"a b\" = \"c\" }",
		"id = \"v\"\nmount_options {\n!mount_flags = [\"[REDACTED]\"]\n}",
	} {
		text := []byte(strings.ReplaceAll(start+rest, "!", ""))
		given, _, err := volumespec.Parse("file", text)
		must.NoError(t, err)
		_, err = VolumeSpec(given)
		must.Error(t, err)
		mustNameLine(t, start+rest, volumespec.Locate("file", text, err))
	}
}
