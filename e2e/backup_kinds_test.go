//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
	"github.com/pannier-io/pannier/internal/testenv"
)

func TestADeviceIsBackedUpFromSnapshotsAsRoot(t *testing.T) {
	backUpADevice(t, provider.Features{}, "snapshots", "snapshots")
}

func TestADeviceIsBackedUpWithoutSnapshotsAsRoot(t *testing.T) {
	backUpADevice(t, provider.Features{NoSnapshots: true}, "two-passes", "one-pass")
}

func backUpADevice(t *testing.T, features provider.Features, inUseMethod, idleMethod string) {
	testenv.RequireLoopDevices(t)
	w := startWithSlowRestic(t, harness.Options{Features: features, HostPrograms: true})
	spec := harness.Spec("raw")
	spec.RequestedCapabilities[0].AttachmentMode, spec.Parameters = harness.BlockDevice, map[string]string{"kind": "image"}
	w.Create(spec)
	// The task keeps the device open, so what is written to it stays in the kernel's cache.
	job := harness.Service("db", "-c", "exec sleep 3600 3</disk").Mount("disk", "raw", harness.SingleWriter)
	job.Task.Config["command"], job.Group.Volumes["disk"].AttachmentMode = "/bin/sh", harness.BlockDevice
	job.Task.Env["PATH"] = "/usr/bin:/bin"
	w.Run(job)
	sum := func(first string) string {
		return w.CLI("alloc", "exec", w.AwaitAllocs("db", "running", 1)[0].ID, "/bin/sh", "-c", first+"sha256sum /disk")
	}
	const scribble = "dd if=/dev/urandom of=/disk bs=1M seek=1 count=6 status=none && "
	const progress = `1\.\d MiB of 8\.0 MiB, \w+ left`

	monday, release := sum(scribble), w.holdCopies()
	finish := w.startAndAwait(progress, "backup", "create", "-repository", "vault", "-max-pause", "10m", "raw")
	release()
	_, err := finish()
	must.NoError(t, err)
	inUse := w.backups("")[0]
	must.Eq(t, inUseMethod, inUse.Method)
	says(t, w.World, true, "backup verify "+inUse.ID, "is verified")

	tuesday, release := sum(scribble), w.holdCopies()
	finish = w.startAndAwait(progress, "backup", "restore", "-yes", inUse.ID)
	says(t, w.World, true, "backup restore -cancel "+inUse.ID[:8], "no disk was swapped")
	output, err := finish()
	must.Error(t, err)
	must.StrContains(t, output, "was cancelled")
	release()
	w.Until("the new disk to go", func() bool { return len(existingDisks(w.World)) == 1 })
	must.Eq(t, tuesday, sum(""))
	must.Len(t, 1, w.Allocs("db"))

	w.StopJob("db")
	w.AwaitFree("raw")
	idle := w.create("-repository", "vault", "raw")
	must.Eq(t, idleMethod, idle.Method)
	says(t, w.World, true, "backup restore -yes "+inUse.ID, `Volume "raw" is restored`)
	w.Run(job)
	must.Eq(t, monday, sum(""))
	says(t, w.World, true, "backup restore -yes "+idle.ID, `Volume "raw" is restored`)
	w.AwaitAllocs("db", "complete", 2)
	must.Eq(t, tuesday, sum(""))
}

func TestFilesOfTwoPluginsComeBackWholeInEitherAsRoot(t *testing.T) {
	testenv.RequireLoopDevices(t)
	w := newBackedUp(t, harness.Options{})
	w.boot()
	plugin := w.PluginJob("monolith")
	plugin.Task.CSIPluginConfig.ID, plugin.Task.Resources.MemoryMB, plugin.Task.Config["command"] = "other", new(256), harness.Binary()
	plugin.Task.Config["args"] = []string{"plugin", "local", "-dir", filepath.Join(w.Dir, "other"), "-node-id", "a", "-kind", "directory"}
	w.Run(plugin)
	w.Must(w.AwaitPlugin(w.Ctx, "other", 1, 1))
	w.runJob(func(spec *api.VolumeSpec) {
		if spec.RequestedCapacityMin = 16 << 20; spec.ID == "data" {
			spec.Parameters = map[string]string{"kind": "image"}
		} else {
			spec.PluginID = "other"
		}
	})
	w.job.Group.Backup.MaxPause = new(time.Minute)
	w.Run(w.job)
	for _, folder := range w.taskFolders() {
		plantOddFiles(t, filepath.Join(folder, "odd"))
	}
	describe := func() (all []string) {
		for _, folder := range w.taskFolders() {
			all = append(all, describeFiles(t, filepath.Join(folder, "odd"))...)
		}
		return all
	}
	want := describe()
	id := w.wantOneInstant("snapshots").ID

	class := filepath.Join(t.TempDir(), "class.hcl")
	w.Must(os.WriteFile(class, fmt.Appendf(nil, "name = \"images\"\nplugin_id = %q\nparameters { kind = \"image\" }\n", harness.PluginID), 0o600))
	w.CLI("volume", "class", "apply", class)
	for i, to := range []struct{ flag, plugin string }{{"-plugin other", "other"}, {"-class images", harness.PluginID}} {
		says(t, w.World, true, "backup restore -yes "+to.flag+" "+id)
		w.AwaitAllocs("db", "complete", i+1)
		must.Eq(t, want, describe())
		must.Eq(t, to.plugin, w.Volume("data").PluginID)
		must.Eq(t, to.plugin, w.Volume("log").PluginID)
	}

	w.job.Group.Backup.Schedule, w.job.Group.Backup.Verify = "0 0 29 2 *", "* * * * * * *"
	w.Run(w.job)
	must.Eq(t, "", w.awaitBackup(id, "to be verified", func(b *api.Backup) bool { return !b.VerifiedAt.IsZero() }).VerifyError)
	w.StopJob("db")
	w.Until("only the volumes and their four old disks to be left", func() bool {
		volumes, _, err := w.API().Volumes(w.Ctx, api.VolumeFilter{}, api.Query{})
		return err == nil && len(volumes) == 6
	})
}

// taskFolders returns the job's volumes as its task sees them.
func (w *backedUp) taskFolders() []string {
	w.AwaitAllocs("db", "running", 1)
	pids := w.A.Processes("/bin/worker", "write")
	must.Len(w.t, 1, pids)
	root := filepath.Join(filepath.Dir(w.A.AgentProc()), strconv.Itoa(pids[0]), "root")
	return []string{filepath.Join(root, "data"), filepath.Join(root, "log")}
}

const oddAttribute = "user.colour"

// plantOddFiles has a file that, but for its holes, is larger than a volume.
func plantOddFiles(t *testing.T, folder string) {
	at := func(name string) string { return filepath.Join(folder, name) }
	for _, err := range []error{
		os.MkdirAll(at("shared"), 0o700), os.Chown(at("shared"), 1234, 5678), unix.Chmod(at("shared"), 0o3770),
		unix.Setxattr(at("shared"), oddAttribute, []byte("green"), 0),
		os.WriteFile(at("program"), []byte("text"), 0o600), os.Chown(at("program"), 4321, 8765), unix.Chmod(at("program"), 0o4751),
		unix.Setxattr(at("program"), oddAttribute, []byte("red"), 0), os.Link(at("program"), at("shared/twin")),
		os.Symlink("/etc/passwd", at("outward")), os.Lchown(at("outward"), 11, 12), os.Symlink("nowhere", at("dangling")),
		unix.Mkfifo(at("pipe"), 0o640),
		os.WriteFile(at("holes"), []byte("start"), 0o400), os.Truncate(at("holes"), 24<<20),
	} {
		must.NoError(t, err)
	}
}

func describeFiles(t *testing.T, folder string) (lines []string) {
	must.NoError(t, filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		stat, value := info.Sys().(*syscall.Stat_t), make([]byte, 16)
		size, _ := unix.Lgetxattr(path, oddAttribute, value) // most have none
		target, _ := os.Readlink(path)                       // and are no link
		line := fmt.Sprintln(strings.TrimPrefix(path, folder), info.Mode(), stat.Uid, stat.Gid, string(value[:max(size, 0)]), target)
		if info.Mode().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			line += fmt.Sprintf("%x, %d links, %s, %d MiB on disk", sha256.Sum256(data), stat.Nlink, info.ModTime(), stat.Blocks*512>>20)
		}
		lines = append(lines, line)
		return err
	}))
	return lines
}
