//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

const testImage = "pannier-test:1"

// The daemon runs on the host, since it must share the agent's mounts. A /run
// of its own keeps it away from the machine's containerd, and a mount of its
// own for its data stops runc from making the host's root private.
const dockerdScript = `mount -t tmpfs tmpfs /run && echo '{}' > "$1.json" &&
mkdir "$1" && mount --bind "$1" "$1" &&
exec dockerd --config-file "$1.json" --host "unix://$1.sock" --data-root "$1" --storage-driver vfs \
	--iptables=false --ip6tables=false --ip-forward=false --bridge=none > "$1.out" 2>&1`

const dockerConfig = `plugin "docker" {
  config {
    endpoint         = "unix://%s.docker.sock"
    allow_privileged = true
    allow_caps       = ["all"]
    volumes { enabled = true }
  }
}`

// startDocker starts a world whose one client has a Docker daemon with testImage.
func startDocker(t *testing.T) *harness.World {
	testenv.RequireRoot(t)
	testenv.RequireProgram(t, "dockerd")
	docker := testenv.RequireProgram(t, "docker")
	w := harness.Start(t, harness.Options{Clients: []string{"a"}, NoPlugin: true, Config: func(h *cluster.Host) string {
		return fmt.Sprintf(dockerConfig, h.Dir)
	}})
	_, err := w.A.Spawn("/bin/sh", "-c", dockerdScript, "sh", w.A.Dir+".docker")
	must.NoError(t, err)

	archive := filepath.Join(w.Dir, "image.tar")
	must.NoError(t, exec.Command("tar", "-chf", archive, "-C", filepath.Dir(harness.Binary()), "pannier", "-C", filepath.Dir(harness.Worker()), "worker").Run())
	w.Await("the daemon to import the image", func() error {
		if output, err := exec.Command(docker, "--host", "unix://"+w.A.Dir+".docker.sock", "import", archive, testImage).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGTERM)) // the next one finds the daemon at once
	w.Must(w.A.StartAgent())
	return w
}

func inContainer(job harness.Job, command string) harness.Job {
	job.Task.Driver = "docker"
	job.Task.Config["image"], job.Task.Config["command"], job.Task.Config["network_mode"] = testImage, command, "none"
	return job
}

func TestAContainerUsesAVolumeOfAContainerisedPlugin(t *testing.T) {
	t.Parallel()
	w := startDocker(t)
	folder := filepath.Join(w.Dir, "folder")
	must.NoError(t, os.Mkdir(folder, 0o700))
	plugin := inContainer(w.PluginJob("monolith"), "/pannier")
	plugin.Task.Resources.MemoryMB = new(256)
	plugin.Task.Config["args"] = []string{"plugin", "local", "-dir", "/folder", "-node-id", "a", "-kind", "directory"}
	plugin.Task.Config["cap_add"], plugin.Task.Config["volumes"] = []string{"SYS_ADMIN"}, []string{folder + ":/folder"}
	w.Run(plugin)
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 1, 1))

	w.Create(harness.Spec("db"))
	consumer := func(id string, args ...string) harness.Job {
		return inContainer(harness.Batch(id, args...), "/worker").Mount("data", "db", harness.SingleWriter)
	}
	runBatch(w, consumer("put", "put", "/data/rows", "from a container"), "complete")
	w.AwaitFree("db")
	must.Eq(t, "from a container\n", runBatch(w, consumer("get", "get", "/data/rows"), "complete"))
	must.FileContains(t, filepath.Join(folder, "volumes", w.Volume("db").ExternalID, "data", "rows"), "from a container")

	w.AwaitFree("db")
	w.StopJob(*plugin.ID)
	w.AwaitAllocs(*plugin.ID, "complete", 1)
}
