//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

// shell is the config of a raw_exec task that runs the script.
func shell(script string, args ...string) map[string]any {
	return map[string]any{"command": "/bin/sh", "args": append([]string{"-c", script}, args...)}
}

func TestTaskFeatures(t *testing.T) {
	t.Parallel()
	hostDir := testenv.ShortDir(t)
	must.NoError(t, os.Chmod(hostDir, 0o755))
	must.NoError(t, os.WriteFile(filepath.Join(hostDir, "motd"), []byte("from the host\n"), 0o644))
	w := harness.Start(t, harness.Options{
		Clients:      []string{"a"},
		ClientConfig: fmt.Sprintf("meta {\nrack = \"r7\"\n}\nhost_volume \"files\" {\npath = %q\nread_only = true\n}\nhost_network \"inner\" {\ncidr = \"127.0.0.0/8\"\n}", hostDir),
	})
	// The cases share a cluster, whose methods fail this test, so they are not subtests.
	environmentAndPorts(t, w)
	hostNetworks(t, w)
	templates(t, w)
	hostVolumes(t, w)
	hooksAndSignals(t, w)
	volumeRoot(t, w)
}

func environmentAndPorts(t *testing.T, w *harness.World) {
	job := harness.Batch("env")
	job.Meta = map[string]string{"owner": "ops"}
	job.Group.Networks = []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "http", To: 80}}, ReservedPorts: []api.Port{{Label: "db", Value: 25432}}}}
	job.Task.Driver, job.Task.Env["PLACE"] = "raw_exec", "${meta.rack}/${attr.kernel.name}"
	job.Task.Config = shell(`echo "$NOMAD_ALLOC_NAME $NOMAD_META_OWNER $PLACE ${node.unique.name} $NOMAD_PORT_http $NOMAD_PORT_db $((NOMAD_HOST_PORT_http >= 20000))"`)
	must.Eq(t, "env.group[0] ops r7/linux a 80 25432 1\n", runBatch(w, job, "complete"))
}

func hostNetworks(t *testing.T, w *harness.World) {
	on := func(network string) harness.Job {
		job := harness.Batch(network)
		job.Group.Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "admin", Value: 25433, HostNetwork: network}}}}
		job.Task.Driver, job.Task.Config = "raw_exec", shell(`echo "$NOMAD_ADDR_admin $NOMAD_IP_admin"`)
		return job
	}
	must.Eq(t, "127.0.0.1:25433 127.0.0.1\n", runBatch(w, on("inner"), "complete"))
	w.Run(on("outer"))
	w.AwaitReason("outer", `missing host network "outer"`)
}

func templates(t *testing.T, w *harness.World) {
	job := harness.Batch("templates", "get", "${NOMAD_TASK_DIR}/${FILE}")
	job.Task.Templates = []*api.Template{
		{DestPath: new("local/conf"), EmbeddedTmpl: new("{{ env \"FILE\" }} of {{ env \"NOMAD_JOB_ID\" }}\n"), Perms: new("0600")},
		{DestPath: new("secrets/env"), EmbeddedTmpl: new("FILE=conf"), Envvars: new(true)},
	}
	must.Eq(t, "conf of templates\n", runBatch(w, job, "complete"))
}

func hostVolumes(t *testing.T, w *harness.World) {
	withFiles := func(job harness.Job) harness.Job {
		job.Group.Volumes["files"] = &api.VolumeRequest{Name: "files", Type: "host", Source: "files", ReadOnly: true}
		job.Task.VolumeMounts = []*api.VolumeMount{{Volume: new("files"), Destination: new("/files")}}
		return job
	}
	must.Eq(t, "from the host\n", runBatch(w, withFiles(harness.Batch("reader", "get", "/files/motd")), "complete"))
	must.StrContains(t, runBatch(w, withFiles(harness.Batch("vandal", "put", "/files/new", "x")), "failed"), "read-only")
}

func hooksAndSignals(t *testing.T, w *harness.World) {
	story := filepath.Join(testenv.ShortDir(t), "story")
	// A task that waits says when it is ready for its signal, and then that it has had it.
	waits := `trap 'echo "$NOMAD_TASK_NAME ends" >>"$0"; exit' %s; echo "$NOMAD_TASK_NAME is up" >>"$0"; while :; do sleep 0.02; done`
	task := func(name, script string, lifecycle *api.TaskLifecycle) *api.Task {
		return &api.Task{Name: name, Driver: "raw_exec", Config: shell(script, story), Lifecycle: lifecycle, Resources: &api.Resources{CPU: new(20), MemoryMB: new(32)}}
	}
	job := harness.Service("hooks")
	leader, follower := task("leader", fmt.Sprintf(waits, "USR1"), nil), task("follower", fmt.Sprintf(waits, "TERM"), nil)
	leader.Leader, leader.KillSignal, follower.KillSignal = true, "SIGUSR1", "SIGTERM"
	job.Group.Tasks = []*api.Task{
		task("init", `echo init >>"$0"`, &api.TaskLifecycle{Hook: "prestart"}), leader, follower,
		task("last", `echo last >>"$0"`, &api.TaskLifecycle{Hook: "poststop"}),
	}
	lines := func() []string {
		text, _ := os.ReadFile(story)
		return strings.Split(strings.TrimSpace(string(text)), "\n")
	}
	w.Run(job)
	w.Until("the main tasks to be up", func() bool { return len(lines()) == 3 })
	// A task whose start the agent has yet to see is stopped out of turn.
	w.Until("the agent to know", func() bool {
		states := w.Allocs("hooks")[0].TaskStates
		return states["leader"] != nil && states["leader"].State == "running" && states["follower"].State == "running"
	})

	const delay = 300 * time.Millisecond
	job.Group.ShutdownDelay = new(delay)
	w.Run(job)
	w.Until("an update in place", func() bool { return w.Allocs("hooks")[0].JobVersion == 1 })
	asked := time.Now()
	w.StopJob("hooks")
	w.AwaitAllocs("hooks", "complete", 1)
	must.GreaterEq(t, delay, time.Since(asked))
	must.Len(t, 1, w.Allocs("hooks"))
	must.Eq(t, "init", lines()[0])
	must.Eq(t, []string{"leader ends", "follower ends", "last"}, lines()[3:])
}

func volumeRoot(t *testing.T, w *harness.World) {
	w.Create(harness.Spec("owned"))
	job := harness.Batch("owned", "put", "/data/file", "x").Mount("data", "owned", harness.SingleWriter)
	block, owner := job.Group.Volumes["data"], 0
	if testenv.IsRoot() {
		owner = 65534
	}
	block.Owner, block.Group, block.Mode = fmt.Sprint(owner), "0", "0750"
	runBatch(w, job, "complete")
	info, err := os.Stat(w.Provider.Folder("owned"))
	must.NoError(t, err)
	must.Eq(t, 0o750, info.Mode().Perm())
	must.Eq(t, uint32(owner), info.Sys().(*syscall.Stat_t).Uid)
}
