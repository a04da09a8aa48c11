//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

// A restoreWorld is one node with the built-in plugin, and the repository "offsite" in a folder.
type restoreWorld struct {
	*harness.World
	t       *testing.T
	batches int
}

func startWithRepositoryAt(t *testing.T, repository string) *restoreWorld {
	testenv.RequireProgram(t, "restic")
	w := &restoreWorld{World: harness.Start(t, harness.Options{Clients: []string{"a"}, NoPlugin: true}), t: t}
	plugin := w.PluginJob("monolith")
	plugin.Task.Resources.MemoryMB, plugin.Task.Config["command"] = new(256), harness.Binary()
	plugin.Task.Config["args"] = []string{"plugin", "local", "-dir", filepath.Join(w.Dir, "folder"), "-node-id", "a", "-kind", "directory"}
	w.Run(plugin)
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 1, 1))
	file := filepath.Join(t.TempDir(), "offsite.hcl")
	w.Must(os.WriteFile(file, fmt.Appendf(nil, "name = \"offsite\"\nurl = %q\npassword = \"correct horse\"\n", repository), 0o600))
	w.CLI("backup", "repository", "apply", file)
	return w
}

func (w *restoreWorld) batch(volume string, args ...string) string {
	w.batches++
	return runBatch(w.World, harness.Batch(fmt.Sprint("batch-", w.batches), args...).Mount("data", volume, harness.SingleWriter), "complete")
}

func (w *restoreWorld) put(volume, text string) { w.batch(volume, "put", "/data/rows", text) }
func (w *restoreWorld) get(volume string) string {
	return strings.TrimSpace(w.batch(volume, "get", "/data/rows"))
}

func (w *restoreWorld) backUp(args ...string) string {
	words := strings.Fields(w.CLI(append([]string{"backup", "create"}, args...)...))
	return words[len(words)-1]
}

func (w *restoreWorld) restore(args ...string) (done api.Restore) {
	output, err := w.Command(w.Ctx, append([]string{"backup", "restore", "-yes", "-json"}, args...)...).Output()
	must.NoError(w.t, err, must.Sprint(string(output)))
	w.Must(json.Unmarshal(output, &done))
	return done
}

func (w *restoreWorld) awaitVolumes(want ...string) {
	w.Await("the volumes to be as wanted", func() error {
		volumes, _, err := w.API().Volumes(w.Ctx, api.VolumeFilter{}, api.Query{})
		var ids []string
		for _, v := range volumes {
			ids = append(ids, v.ID)
		}
		if err == nil && !slices.Equal(ids, want) {
			err = fmt.Errorf("they are %q, not %q", ids, want)
		}
		return err
	})
}

func TestABackupIsRestoredUnderItsJobAndOnANewCluster(t *testing.T) {
	t.Parallel()
	repository := filepath.Join(t.TempDir(), "repository")
	w := startWithRepositoryAt(t, repository)
	w.Create(harness.Spec("db"), harness.Spec("log"))
	w.put("db", "monday")
	w.put("log", "monday's log")
	id := w.backUp("-repository", "offsite", "db", "log")
	w.put("db", "ruined")

	job := harness.Service("app", "idle").Mount("data", "db", harness.SingleWriter).Mount("log", "log", harness.SingleWriter)
	job.Group.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)}
	w.Run(job)
	first := w.AwaitAllocs("app", "running", 1)[0]
	says(t, w.World, false, "backup restore "+id[:8], `Replaces volume "db"`, "restarts job app", "nothing was changed")
	done := w.restore(id[:8])
	w.AwaitAllocs("app", "complete", 1)
	second := w.AwaitAllocs("app", "running", 1)[0]
	must.NotEq(t, first.ID, second.ID)
	must.Eq(t, first.JobVersion, second.JobVersion)
	w.StopJob("app")

	old := done.Volumes[0].OldVolumeID
	w.awaitVolumes("db", old, "log", done.Volumes[1].OldVolumeID)
	says(t, w.World, true, "volume status "+old, "Former Disk Of = db", "Kept Until")
	must.Eq(t, "monday", w.get("db"))
	must.Eq(t, "ruined", w.get(old))
	restored := w.Volume("db").ExternalID
	w.Create(harness.Spec("db"))
	must.Eq(t, restored, w.Volume("db").ExternalID)

	// The job asks for an empty disk while the restore is under way.
	fresh := startWithRepositoryAt(t, repository)
	applyDefaultClass(t, fresh.World)
	says(t, fresh.World, true, "backup restore -yes -detach -repository offsite "+id, "Started restore")
	reader := provisioned(harness.Batch("reader", "get", "/data/rows").Mount("data", "log", harness.SingleWriter), false)
	must.Eq(t, "monday's log\n", runBatch(fresh.World, reader, "complete"))
	fresh.awaitVolumes("db", "log")
	fresh.Create(harness.Spec("db"))
	must.Eq(t, "monday", fresh.get("db"))
}

func TestARestoredStateListsTheBackupsThatWereTakenSince(t *testing.T) {
	t.Parallel()
	w := startWithRepositoryAt(t, filepath.Join(t.TempDir(), "repository"))
	w.Create(harness.Spec("db"))
	before := w.backUp("-repository", "offsite", "db")
	saved := w.Backup()
	since := w.backUp("-repository", "offsite", "db")
	w.CLI("operator", "snapshot", "restore", saved)
	w.Await("the list to have both backups", func() error {
		listed := w.CLI("backup", "list")
		if strings.Count(listed, before[:8]) != 1 || strings.Count(listed, since[:8]) != 1 {
			return fmt.Errorf("it is:\n%s", listed)
		}
		return nil
	})
}

func TestKeptSnapshotsAreRestoredAsNewVolumesAndInPlace(t *testing.T) {
	t.Parallel()
	w := startWithRepositoryAt(t, filepath.Join(t.TempDir(), "repository"))
	w.Create(harness.Spec("db"))
	w.put("db", "monday")
	id := w.backUp("db")
	w.put("db", "tuesday")

	w.restore("-prefix", "test-", id)
	must.Eq(t, "monday", w.get("test-db"))
	must.Eq(t, "tuesday", w.get("db"))
	says(t, w.World, false, "backup restore -yes -prefix test- "+id, "another prefix")

	// The second time, the snapshot is one of a disk that was set aside.
	for range 2 {
		w.put("db", "ruined")
		w.restore(id)
		must.Eq(t, "monday", w.get("db"))
	}
}

func TestADamagedBackupFailsItsVerificationAndItsRestore(t *testing.T) {
	t.Parallel()
	repository := filepath.Join(t.TempDir(), "repository")
	w := startWithRepositoryAt(t, repository)
	w.Create(harness.Spec("db"))
	w.put("db", "monday")
	id := w.backUp("-repository", "offsite", "db")
	says(t, w.World, true, "backup verify "+id, "is verified")
	w.awaitVolumes("db")

	w.put("db", "tuesday")
	w.Must(filepath.WalkDir(filepath.Join(repository, "data"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		pack, err := os.ReadFile(path)
		w.Must(err)
		pack[20] ^= 0xff
		w.Must(os.Chmod(path, 0o600))
		return os.WriteFile(path, pack, 0o600)
	}))
	says(t, w.World, false, "backup verify "+id, "damaged")
	says(t, w.World, true, "backup status "+id, "damaged")
	says(t, w.World, false, "backup restore -yes "+id, "damaged")
	w.awaitVolumes("db")
	must.Eq(t, "tuesday", w.get("db"))
}
