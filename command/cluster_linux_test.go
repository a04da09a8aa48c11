package command

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"

	"github.com/pannier-io/pannier/agent"
	"github.com/pannier-io/pannier/internal/testenv"
)

const testAgent = `
name = "one"
log_level = "warn"
ports {
  http = 0
  rpc  = 0
}
client { options = { "driver.denylist" = "docker" } }
`

// startAgent runs a development agent in this process, with more configuration.
func startAgent(t *testing.T, more string) terminal {
	t.Helper()
	testenv.RequireMounts(t)
	f := newFlags()
	options := f.agentOptions()
	_, err := f.parse([]string{"-dev", "-config", writeFile(t, "agent.hcl", testAgent+more)})
	must.NoError(t, err)
	config, _, err := options.load()
	must.NoError(t, err)
	a, err := agent.Start(config, agent.Options{Output: t.Output()})
	must.NoError(t, err)
	t.Cleanup(func() { must.NoError(t, a.Stop(false)) })
	return terminal{t: t, environ: []string{"PANNIER_ADDR=" + a.URL()}}
}

func startCluster(t *testing.T) terminal {
	t.Helper()
	s := startAgent(t, "")
	s.eventually("plugin status", "1/1")
	return s
}

// eventually repeats a command until it prints the text.
func (s terminal) eventually(line, text string) {
	s.t.Helper()
	must.Wait(s.t, wait.InitialSuccess(wait.Timeout(30*time.Second), wait.Gap(10*time.Millisecond), wait.ErrorFunc(func() error {
		if r := s.run(line); !strings.Contains(r.stdout, text) {
			return fmt.Errorf("%s did not print %q:\n%s%s", line, text, r.stdout, r.stderr)
		}
		return nil
	})))
}

// jobText is a service that runs a script with the volume at /data.
func jobText(id, volume, script string) string {
	return fmt.Sprintf(`job %q {
  update { min_healthy_time = "0s" }
  group "g" {
    restart { attempts = 0 }
    volume "data" {
      type            = "csi"
      source          = %q
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }
    task "t" {
      driver = "exec"
      config {
        command = "/bin/sh"
        args    = ["-c", %q]
      }
      volume_mount {
        volume      = "data"
        destination = "/data"
      }
    }
  }
}`, id, volume, script)
}

const idles = "trap 'exit 0' INT TERM; sleep 1000 & wait"

func (s terminal) runWriter(id, volume, script string) {
	s.t.Helper()
	s.typing(jobText(id, volume, script+"; "+idles)).ok("job run -", "is up")
}

func TestVolumeLifeCycle(t *testing.T) {
	t.Parallel()
	s := startCluster(t)
	s.ok("volume status", "No volumes")
	must.Eq(t, "[]", s.value("volume status -json"))
	s.typing(volumeText("data")).ok("volume create -", "Created external volume", "with ID data")
	s.typing(volumeText("data")).ok("volume create -", "unchanged")
	s.ok("volume status da", "External ID", "16 MiB", "unused for")
	s.ok("volume status -verbose", "At the provider of plugin local")
	s.ok("volume status -unused-for 0s", "data")
	s.ok("volume status -unused-for 30d", "No volumes")
	s.ok("volume expand data 32MiB", "32 MiB")
	s.fails("volume expand data 1MiB")

	s.ok("volume modify data description=orders", "description=orders")
	s.fails("volume modify data colour=red", "colour")
	s.ok("volume status -stuck", "data", "colour")
	s.ok("volume status data", "infeasible", "Target")
	s.ok("volume explain data", "held up", "Last error", "until the request changes", "pannier volume modify data")
	s.ok("volume modify -withdraw data")
	s.ok("volume status -stuck", "No volume")

	s.ok("volume snapshot create data nightly", "nightly", "true")
	s.ok("volume snapshot list", "nightly")
	s.ok("volume snapshot list data", "nightly")
	s.ok("volume snapshot delete local nightly", "Deleted")
	s.ok("volume snapshot list", "No snapshots")

	for _, line := range []string{"delete da", "deregister da", "detach da one", "expand da 1GiB", "modify da a=b", "delete -when-unused da"} {
		s.fails("volume "+line, `whole ID, such as "data"`)
	}
	s.ok("volume detach data one", "was not attached")
	external := s.value("volume status -t {{.ExternalID}} data")
	s.typing("n\n").fails("volume deregister -force data", "nothing was changed")
	s.fails("volume deregister -force data", "-yes")
	s.typing("y\n").ok("volume deregister -force data", "Successfully deregistered")
	s.typing(volumeText("back")+fmt.Sprintf("external_id = %q", external)).ok("volume register -", `Volume "back" registered`)
	s.ok("volume delete back", "Successfully deleted")
	s.fails("volume status back", "no volume")
}

func TestAJobFromRunToStop(t *testing.T) {
	t.Parallel()
	s := startCluster(t)
	s.typing(volumeText("data")).ok("volume create -")
	s.runWriter("db", "data", "echo start >> /data/log; seq 500; wc -l < /data/log; echo oops >&2")
	alloc := shortID(s.value("alloc status -t '{{(index . 0).ID}}'"))

	s.ok("status", "db", "running")
	s.ok("status db", "Summary", alloc)
	s.ok("status "+alloc, "CSI Volumes", "taken, mounted", `Task "t" is "running"`)
	s.fails("status d", "pannier job status db", "pannier volume status data")
	s.ok("volume explain data", "Holders", alloc, "attached")
	s.ok("volume status -node one", "in use")
	s.ok("node status -verbose one", "Attachments", "CSI Node Plugins", alloc)
	s.ok("plugin status -verbose loc", "AttachDetach")
	s.ok("eval status "+s.value("eval list -t '{{(index . 0).ID}}'"), "Job ID")
	s.typing(s.ok("job inspect db")).ok("job run -", "version 0")

	s.eventually("alloc logs -stderr "+alloc, "oops")
	must.Eq(t, "499\n500\n1\n", s.ok("alloc logs -tail -n 3 "+alloc))
	must.Eq(t, "1\n", s.ok("logs -c 2 -job db"))
	s.fails("alloc logs "+alloc+" other", "tasks: t")

	s.fails("volume delete data", "db")
	s.fails("volume detach data one")
	second := s.typing(jobText("second", "data", idles)).fails("job run -placement-timeout 0s -", "cannot all be placed", "db")
	must.Eq(t, exitUnplaced, second.status)
	s.ok("job status second", "Waiting For", "data")
	s.ok("job stop -purge second")

	s.ok("alloc stop "+alloc, "running", "is up")
	s.eventually("logs -job -n 1 db", "2")

	s.ok("volume delete -when-unused data", "as soon as nothing uses it")
	s.ok("volume status", "terminating")
	s.ok("volume delete -when-unused -undo data", "no longer")
	s.fails("job stop d", `whole ID, such as "db"`)
	s.ok("job stop db", "Volume data is released")
	s.ok("volume delete data")
	s.ok("system gc")
	s.ok("job status", "No running jobs")
}

func TestJobRunFailsWithItsTask(t *testing.T) {
	t.Parallel()
	s := startCluster(t)
	s.typing(volumeText("data")).ok("volume create -")
	missing := strings.Replace(jobText("db", "data", ""), "/bin/sh", "/bin/missing", 1)
	must.Eq(t, 1, s.typing(missing).fails("job run -", "failed", "/bin/missing").status)
	s.typing(missing).fails("job run -check-index 0 -")
}

func TestNodeCommands(t *testing.T) {
	t.Parallel()
	s := startCluster(t)
	s.typing(volumeText("data")).ok("volume create -")
	s.runWriter("db", "data", "true")
	id := s.value("node status -quiet")
	must.Eq(t, id, s.value("node status -self -t {{.ID}}"))

	s.fails("node out-of-service one", "not down")
	s.fails("node out-of-service -yes one")
	s.fails("node purge -yes "+id[:3], "too short")
	s.ok("node eligibility -disable "+id[:3], "ineligible")
	s.ok("node drain -enable -self", "stopped", "Drain complete")
	s.ok("node status", "ineligible")
	s.ok("node drain -disable one", "unset")
	s.eventually("job status -short db", "running")
}

func TestNamespacesAndClasses(t *testing.T) {
	t.Parallel()
	s := startCluster(t)
	s.ok("namespace apply -description Live prod")
	s.ok("namespace apply -meta owner=dba prod")
	s.ok("namespace status prod", "Live", "dba")
	s.ok("namespace list", "default", "prod")

	s.typing(`name = "fast"` + "\n" + `plugin_id = "local"` + "\n" + `mutable_parameters { description = "quick" }`).ok("volume class apply -")
	s.ok("volume class list", "fast", "description=quick")
	s.ok("volume class status fast", "quick")

	s.typing(volumeText("data")).ok("volume create -")
	s.typing(volumeText("data") + `namespace = "prod"` + "\n" + `name = "prod-data"`).ok("volume create -")
	s.ok("volume status -namespace '*'", "Namespace", "prod-data")
	s.fails("volume status -namespace '*' data", "more than one")
	prod := s.with("NOMAD_NAMESPACE=prod")
	prod.ok("volume modify -class fast data", "description=quick")
	s.ok("volume class delete fast", "is marked")
	s.fails("namespace delete prod")
	prod.ok("volume delete data")
	s.ok("namespace delete prod")
	s.eventually("volume class list", "No volume classes")
}

func TestAccessControl(t *testing.T) {
	t.Parallel()
	s := startAgent(t, "acl { enabled = true }")
	s.fails("job status", "PANNIER_TOKEN")
	admin := s.with("PANNIER_TOKEN=" + s.value("acl bootstrap -t {{.SecretID}}"))
	s.fails("acl bootstrap")

	admin.typing(`namespace "default" { policy = "read" }`).ok("acl policy apply -description Looks reader -")
	admin.ok("acl policy list", "Looks")
	admin.ok("acl policy info reader", `policy = "read"`)
	reader := s.with("PANNIER_TOKEN=" + admin.value("acl token create -name ann -policy reader -ttl 8h -t {{.SecretID}}"))
	reader.ok("volume status")
	reader.fails("namespace apply prod")

	accessor := reader.value("acl token self -t {{.AccessorID}}")
	admin.ok("acl token update -name bob "+accessor, "bob", "reader")
	admin.ok("acl token info "+accessor, "bob")
	admin.ok("acl token list", "bob", "management")
	admin.ok("acl token delete " + accessor)
	reader.fails("volume status")
	admin.ok("acl policy delete reader")
}

func TestOperatorCommands(t *testing.T) {
	t.Parallel()
	s := startCluster(t)
	s.ok("server members", "one.global", "alive", "true")
	s.ok("operator raft list-peers", "leader")
	s.fails("operator raft remove-peer -peer-id nobody", "not a server")
	s.ok("operator metrics", "Gauges")
	s.ok("operator metrics -format prometheus", "go_goroutines", "pannier_csi_calls_total")

	backup := writeFile(t, "backup.snap", "not a backup")
	s.fails("operator snapshot inspect " + backup)
	s.fails("operator snapshot restore " + backup)
	s.ok("namespace apply kept")
	s.ok("operator snapshot save " + backup)
	s.ok("operator snapshot inspect "+backup, "Format")
	s.ok("namespace delete kept")
	s.ok("operator snapshot restore " + backup)
	s.eventually("namespace list", "kept")
}

func TestJobRunFailsIfTheLastMemberOfARollDoes(t *testing.T) {
	t.Parallel()
	s := startCluster(t)
	s.typing(volumeText("data")).ok("volume create -")
	s.runWriter("db", "data", "true")
	neverHealthy := strings.Replace(jobText("db", "data", "sleep 1.5; exit 3"), `"0s"`, `"1m"`, 1)
	r := s.typing(neverHealthy).fails("job run -", "did not become healthy", "Exit Code: 3")
	must.StrContains(t, r.stdout, "running")
}
