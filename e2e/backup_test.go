//go:build linux

package e2e

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
	"github.com/pannier-io/pannier/internal/testenv"
)

// backedUp is a node, a repository in a folder, and job "db", which writes each line to the journals of two volumes.
type backedUp struct {
	*harness.World
	t          *testing.T
	repository *api.RepositorySpec
	job        harness.Job
}

func startBackedUp(t *testing.T, features provider.Features, change func(*api.VolumeSpec)) *backedUp {
	w := newBackedUp(t, harness.Options{Features: features})
	w.boot()
	w.runJob(change)
	return w
}

func newBackedUp(t *testing.T, options harness.Options) *backedUp {
	t.Parallel()
	options.Clients = []string{"a"}
	w := &backedUp{World: harness.New(t, options), t: t}
	w.repository = &api.RepositorySpec{Name: "vault", URL: filepath.Join(w.Dir, "vault"), Password: testenv.ResticPassword}
	testenv.NewResticRepository(t, w.repository.URL)
	return w
}

func (w *backedUp) boot() {
	w.Boot()
	w.applyRepository()
}

func (w *backedUp) runJob(change func(*api.VolumeSpec)) {
	seed := harness.Batch("seed", "put", "/data/journal", "first")
	w.job = harness.Service("db", "write", "/data/journal", "/log/journal")
	for _, id := range []string{"data", "log"} {
		spec := harness.Spec(id)
		change(spec)
		w.Create(spec)
		seed.ID = new("seed-" + id)
		runBatch(w.World, seed.Mount("data", id, harness.SingleWriter), "complete")
		w.job.Mount(id, id, harness.SingleWriter)
	}
	w.job.Task.Env["PASSWORD"] = "hunter2"
	w.job.Group.Backup = &api.BackupPolicy{
		Repository: "vault",
		Before:     []*api.TaskCommand{{Command: "/bin/worker", Args: []string{"put", "/data/mode", "before"}}},
		After:      []*api.TaskCommand{{Command: "/bin/worker", Args: []string{"put", "/data/mode", "after"}}},
	}
	w.Run(w.job)
	w.AwaitAllocs("db", "running", 1)
}

func (w *backedUp) applyRepository() {
	_, err := w.API().ApplyRepository(w.Ctx, w.repository)
	w.Must(err)
}

func (w *backedUp) create(args ...string) *api.Backup {
	w.t.Helper()
	words := strings.Fields(w.CLI(append([]string{"backup", "create"}, args...)...))
	b, _, err := w.API().Backup(w.Ctx, words[len(words)-1], "", api.Query{})
	w.Must(err)
	must.Eq(w.t, api.BackupGood, b.Status)
	return b
}

func (w *backedUp) backups(repository string) []*api.Backup {
	all, _, err := w.API().Backups(w.Ctx, repository, api.Query{})
	w.Must(err)
	return all
}

// restic runs the plain program on the repository.
func (w *backedUp) restic(args ...string) string {
	w.t.Helper()
	cmd := exec.CommandContext(w.Ctx, "restic", append([]string{"--no-cache", "--no-lock", "-r", w.repository.URL}, args...)...)
	cmd.Env = append(os.Environ(), "RESTIC_PASSWORD="+testenv.ResticPassword)
	output, err := cmd.Output()
	must.NoError(w.t, err, must.Sprint(args))
	return string(output)
}

// wantOneInstant backs the job up, and compares the journals. The task writes to one and then to the other, so they may differ by a line.
func (w *backedUp) wantOneInstant(method string) *api.Backup {
	w.t.Helper()
	b := w.create("-job", "db")
	must.Eq(w.t, method, b.Method)
	must.Eq(w.t, method != "group-snapshot", b.Paused > 0)
	w.Until("a first pass to be forgotten", func() bool {
		return method != "two-passes" || !strings.Contains(w.restic("snapshots"), "pannier-draft")
	})
	data, log := w.restic("dump", "--path", "/volumes/data", "latest", "/volumes/data/journal"), w.restic("dump", "--path", "/volumes/log", "latest", "/volumes/log/journal")
	must.Greater(w.t, 1, strings.Count(log, "\n"))
	must.StrHasPrefix(w.t, log, data)
	must.LessEq(w.t, 1, strings.Count(data[len(log):], "\n"))
	must.Eq(w.t, "before\n", w.restic("dump", "--path", "/volumes/data", "latest", "/volumes/data/mode"))
	must.Eq(w.t, "after\n", w.CLI("alloc", "exec", "-job", "db", "/bin/worker", "get", "/data/mode"))
	w.wantNothingLeft()
	return b
}

func (w *backedUp) wantNothingLeft() {
	w.t.Helper()
	volumes, _, err := w.API().Volumes(w.Ctx, api.VolumeFilter{}, api.Query{})
	w.Must(err)
	must.Len(w.t, 2, volumes)
	if list, err := w.API().Snapshots(w.Ctx, api.SnapshotFilter{PluginID: harness.PluginID}, api.Query{}); err == nil {
		must.SliceEmpty(w.t, list.Snapshots)
	}
}

func directories(*api.VolumeSpec) {}

func TestABackupByGroupSnapshot(t *testing.T) {
	testenv.RequireLoopDevices(t)
	w := startBackedUp(t, provider.Features{}, func(spec *api.VolumeSpec) {
		spec.RequestedCapacityMin, spec.Parameters = 16<<20, map[string]string{"kind": "image"}
	})
	w.wantOneInstant("group-snapshot")
}

func TestABackupByTwoPasses(t *testing.T) {
	w := startBackedUp(t, provider.Features{NoSnapshots: true}, directories)
	w.wantOneInstant("two-passes")
	says(t, w.World, false, "backup create data", "needs a repository")
	w.StopJob("db")
	w.AwaitFree("data")
	must.Eq(t, "one-pass", w.create("-repository", "vault", "data").Method)
}

func TestABackupByPauseIsFoundWithoutItsRecord(t *testing.T) {
	w := startBackedUp(t, provider.Features{}, directories)
	b := w.wantOneInstant("snapshots")
	says(t, w.World, true, "volume status log", "Last Good Backup", b.ID[:8])
	says(t, w.World, false, "backup create -max-pause 1ms -job db", "max_pause")
	w.wantNothingLeft()

	kept := w.create("data", "log")
	says(t, w.World, false, "volume snapshot delete test "+kept.Volumes[0].Snapshot, "delete the backup instead")
	says(t, w.World, true, "backup delete "+kept.ID[:8])
	w.wantNothingLeft()

	w.StopJob("db")
	says(t, w.World, true, "backup repository delete vault")
	must.SliceEmpty(t, w.backups(""))
	w.applyRepository()
	says(t, w.World, true, "backup list", b.ID[:8], "data, log", "good")
	status := w.CLI("backup", "status", b.ID[:8])
	must.StrContains(t, status, `"Source": "log"`)
	must.StrNotContains(t, status, "hunter2")
	says(t, w.World, true, "backup delete "+b.ID)
	must.SliceEmpty(t, w.backups("vault"))
}

func TestAMissedBackupIsLoudAndRetentionKeepsTheLastGoodOnes(t *testing.T) {
	w := startBackedUp(t, provider.Features{}, directories)
	alloc := w.AwaitAllocs("db", "running", 1)[0].ID
	w.repository.Password = "wrong"
	w.applyRepository()
	w.job.Group.Backup = &api.BackupPolicy{Repository: "vault", Schedule: "*/3 * * * * * *", TimeZone: "Asia/Kathmandu", Keep: &api.BackupKeep{Last: 1}}
	w.Run(w.job)
	errHeard := errors.New("heard")
	listening, cancel := context.WithTimeout(w.Ctx, time.Minute)
	defer cancel()
	must.ErrorIs(t, w.API().Events(listening, []string{"Backup:db"}, 1, func(batch *api.Events) error {
		for _, event := range batch.Events {
			if event.Type == "BackupMissed" && strings.Contains(event.Payload.BackupSchedule.Missed, "password") {
				return errHeard
			}
		}
		return nil
	}), errHeard)
	says(t, w.World, true, "job status db", "has missed a backup", "never")
	says(t, w.World, true, "volume status data", "has missed a backup")
	says(t, w.World, true, "volume status", "backup missed")
	says(t, w.World, true, "operator metrics -format prometheus", "pannier_backups_missed 1", "pannier_backup_last_good_age_seconds")

	w.repository.Password = testenv.ResticPassword
	w.applyRepository()
	var first string
	w.Until("a good backup", func() bool { first = w.Volume("data").Backups.LastGood; return first != "" })
	w.Until("retention to remove it", func() bool {
		found, _, err := w.API().Backups(w.Ctx, "", api.Query{Prefix: first})
		return err == nil && len(found) == 0
	})
	must.StrNotContains(t, w.restic("snapshots", "--json"), first)
	must.Eq(t, alloc, w.AwaitAllocs("db", "running", 1)[0].ID)
	w.StopJob("db")
	w.Until("the last backup to be tidied", func() bool {
		found, _, err := w.API().Backups(w.Ctx, "", api.Query{Filter: "Unfinished == true"})
		return err == nil && len(found) == 0
	})
	w.wantNothingLeft()
}
