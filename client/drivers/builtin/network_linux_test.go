package builtin

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/client"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/fingerprint"
	"github.com/pannier-io/pannier/client/internal/netns"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// execute returns the output of a script in the running task.
func (f *fixture) execute(task drivers.Task, script string) string {
	var output strings.Builder
	code, err := task.Exec(f.Context(), drivers.ExecSpec{Command: []string{"sh", "-c", script}, Stdout: &output, Stderr: &output})
	must.NoError(f, err)
	must.Zero(f, code, must.Sprint(&output))
	return output.String()
}

func TestATaskIsInItsAllocationsNetworkAsRoot(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		testenv.RequireRoot(f)
		namespace := filepath.Join(f.dir, "namespace")
		must.NoError(f, netns.Make(namespace))
		f.Cleanup(func() { must.NoError(f, netns.Remove(namespace)) })
		var stat unix.Stat_t
		must.NoError(f, unix.Stat(namespace, &stat))
		delete(f.config, "network_mode")
		f.spec.Network = drivers.Network{Namespace: namespace, Address: "10.1.2.3", Hostname: "named", DNS: workload.DNS{Servers: []string{"10.1.0.1"}, Searches: []string{"example"}}}
		task := f.start(forever)
		must.Eq(f, fmt.Sprintf("net:[%d]\n", stat.Ino), f.execute(task, "readlink /proc/self/ns/net"))
		if f.name == "raw_exec" {
			return
		}
		said := f.execute(task, "uname -n; grep named /etc/hosts | cut -c1-8; cat /etc/resolv.conf")
		for _, line := range []string{"named\n", "10.1.2.3\n", "nameserver 10.1.0.1\n", "search example\n"} {
			must.StrContains(f, said, line)
		}
		if f.inContainer() {
			found, err := f.dockerAPI().ContainerList(f.Context(), client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", "io.pannier.alloc_id="+f.spec.AllocID)})
			must.NoError(f, err)
			must.Len(f, 1, found.Items)
		}
	})
}

func TestATaskIsHeldToItsProcessorsAsRoot(t *testing.T) {
	all := fingerprint.Cores()
	eachDriver(t, func(f *fixture) {
		testenv.RequireRoot(f)
		const allowed = `grep -h Cpus_allowed_list /proc/$(cat $LOCAL/pid)/status | cut -f2`
		f.spec.Env["LOCAL"] = f.localDir()
		for _, atStart := range [][]int{nil, all[:1]} {
			f.spec.Limits.Cores = atStart
			must.NoError(f, os.RemoveAll(filepath.Join(f.spec.Dirs.Local, "pid")))
			task := f.start(`echo $$ > $LOCAL/pid; ` + forever)
			f.await(func() bool {
				info, err := os.Stat(filepath.Join(f.spec.Dirs.Local, "pid"))
				return err == nil && info.Size() > 0
			})
			if atStart != nil {
				must.Eq(f, fmt.Sprintln(all[0]), f.execute(task, allowed))
			}
			must.NoError(f, f.adopt().(drivers.Pinner).Pin(f.Context(), all[len(all)-1:]))
			must.Eq(f, fmt.Sprintln(all[len(all)-1]), f.execute(task, allowed))
			must.NoError(f, task.Destroy(f.Context()))
		}
	})
}

func TestAContainersTerminalAndHardLimit(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.config["tty"], f.config["cpu_hard_limit"], f.spec.Limits = true, true, drivers.Limits{CPU: 500, CoreMHz: 2000}
		said := f.run("[ -t 1 ] && cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null; true")
		must.StrHasPrefix(f, "25000", said)
	}, "docker", "podman")
}

func TestOnlyAnAllowedRuntimeIsUsed(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.config["runtime"], f.config["interactive"] = "runc", true
		must.Eq(f, "open\n", f.run("timeout 0.2 cat; [ $? = 124 ] && echo open"))
		f.agent.Docker.AllowRuntimes = []string{"runsc"}
		_, err := f.tryPrepare("true")
		must.Eq(f, errs.Denied, errs.ClassOf(err))
	}, "docker")
}

func TestPodmansOwnKeys(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.config["image"], f.config["working_dir"], f.config["tmpfs"], f.config["shm_size"] = "docker://"+testImage, "/scratch", []string{"/scratch"}, "3m"
		f.config["logging"] = map[string]string{"driver": "nomad"}
		must.Eq(f, "/scratch\ntmpfs\n768\n", f.run("pwd; stat -fc %T .; stat -fc %b /dev/shm"))
	}, "podman")
}
