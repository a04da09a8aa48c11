package agent

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/process"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var (
	vault      = structs.RepositoryKey{Namespace: structs.DefaultNamespace, Name: "vault"}
	soleWriter = structs.Capability{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}
)

// copying is a dev agent with a repository, and a job "db" that holds the volume "data".
type copying struct {
	*testing.T
	*Agent
	api    *api.Client
	folder string
	writer *workload.Allocation
}

func startCopying(t *testing.T) *copying {
	testenv.RequireMounts(t)
	c := &copying{T: t, folder: filepath.Join(testenv.ShortDir(t), "vault")}
	testenv.NewResticRepository(t, c.folder)
	c.Agent = start(t, devConfig(t, func(*agentconfig.Config) {}))
	var err error
	c.api, err = api.NewClient(api.Config{Address: c.URL()})
	must.NoError(t, err)
	t.Cleanup(c.api.Close)
	c.applyRepository(testenv.ResticPassword)
	c.await("the plugin", func(s *state.Snapshot) bool { return len(slices.Collect(s.HealthyControllers(devPluginID))) > 0 })
	c.createVolume("data")
	c.writer = c.runOn("db", "data")
	return c
}

func (c *copying) applyRepository(password string) {
	_, err := c.api.ApplyRepository(c.Context(), &api.RepositorySpec{Name: vault.Name, URL: c.folder, Password: password})
	must.NoError(c, err)
}

func (c *copying) createVolume(id string) {
	_, err := c.api.CreateVolume(c.Context(), &api.VolumeSpec{
		ID: id, Name: id, PluginID: devPluginID, RequestedCapacityMin: 16 << 20,
		RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: string(soleWriter.AccessMode), AttachmentMode: string(soleWriter.AttachmentMode)}},
	})
	must.NoError(c, err)
}

func (c *copying) runOn(id, volume string) (alloc *workload.Allocation) {
	task := &api.Task{Name: "task", Driver: "raw_exec", Config: map[string]any{"command": "sleep", "args": []string{"600"}}}
	request := &api.VolumeRequest{Name: "v", Type: "csi", Source: volume, AccessMode: string(soleWriter.AccessMode), AttachmentMode: string(soleWriter.AttachmentMode)}
	group := &api.TaskGroup{Name: &id, Tasks: []*api.Task{task}, Volumes: map[string]*api.VolumeRequest{"v": request}}
	_, err := c.api.RegisterJob(c.Context(), api.JobRequest{Job: &api.Job{ID: &id, TaskGroups: []*api.TaskGroup{group}}})
	must.NoError(c, err)
	c.await(id, func(s *state.Snapshot) bool {
		for alloc = range s.JobAllocs(structs.JobKey{Namespace: vault.Namespace, ID: id}) {
			return alloc.Status == workload.AllocRunning
		}
		return false
	})
	return alloc
}

// fileOf returns the path of a file in the allocation's volume.
func (c *copying) fileOf(alloc *workload.Allocation) (path string) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	must.NoError(c, err)
	for line := range bytes.Lines(table) {
		if point := string(bytes.Fields(line)[4]); bytes.Contains(line, []byte("/csi/")) && bytes.Contains([]byte(point), []byte(alloc.ID)) {
			return filepath.Join(point, "file")
		}
	}
	c.Fatalf("allocation %s has no mount:\n%s", alloc.ID, table)
	return ""
}

func (c *copying) snap() *state.Snapshot { return c.server.Cluster().Snapshot() }

func (c *copying) await(what string, met func(*state.Snapshot) bool) {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	defer cancel()
	for watch := c.snap().Watch(); !met(watch.Snapshot); watch = c.snap().Watch() {
		must.NoError(c, watch.Wait(ctx), must.Sprint("waiting for ", what))
	}
}

func (c *copying) commit(cmd state.Command) {
	c.Helper()
	_, err := c.server.Cluster().Commit(c.Context(), cmd)
	must.NoError(c, err)
}

func named(name string) structs.CopierKey {
	return structs.CopierKey{Namespace: vault.Namespace, Name: name}
}

func (c *copying) start(name string, order structs.CopierOrder, volume string) {
	order.Key, order.Repository = named(name), vault.Name
	if volume != "" {
		order.Volumes = []structs.CopierVolume{{Name: "data", Volume: volume, Capability: soleWriter}}
	}
	if order.Kind == structs.CopyBackup {
		order.Manifest = &structs.Manifest{ID: name, Volumes: []structs.ManifestVolume{{ID: "data"}}, Job: c.writer.Job.ForManifest()}
	}
	c.commit(&state.StartCopier{Order: order})
}

func (c *copying) startSharing(name string) {
	c.start(name, structs.CopierOrder{Kind: structs.CopyBackup, Shares: c.writer.ID}, "data")
}

func (c *copying) reaches(name string, phase structs.CopierPhase) (found *structs.Copier) {
	c.Helper()
	c.await(name, func(s *state.Snapshot) bool { found = s.Copier(named(name)); return found.Phase >= phase })
	must.Eq(c, phase, found.Phase, must.Sprint(found.Failure))
	if found.Ended() {
		c.await("its exit", func(s *state.Snapshot) bool { return s.Alloc(found.Alloc).Status.Terminal() })
	}
	return found
}

func TestACopierBacksUpAWritersMountAndRestoresIt(t *testing.T) {
	c := startCopying(t)
	file := c.fileOf(c.writer)
	must.NoError(t, os.WriteFile(file, []byte("old"), 0o640))
	must.NoError(t, os.Symlink("/etc", file+"-link"))
	c.startSharing("one")
	copier := c.reaches("one", structs.CopierAwaitsPause)

	jobs, _, err := c.api.Jobs(t.Context(), api.Query{})
	must.NoError(t, err)
	must.Len(t, 1, jobs)
	_, _, err = c.api.Alloc(t.Context(), string(copier.Alloc), api.Query{})
	must.NoError(t, err)
	progress, _ := c.server.Copiers.Progress(named("one"))
	must.Eq(t, 3, progress.Bytes)
	must.Len(t, 1, c.copierMounts("/volumes/data ro,nosuid,nodev", "nosymfollow"))

	must.NoError(t, c.client.Shutdown())
	c.metrics = prometheus.NewRegistry()
	must.NoError(t, c.startClient())

	must.NoError(t, os.WriteFile(file, []byte("new"), 0o640))
	c.commit(&state.AdvanceCopier{Copier: named("one"), To: structs.CopierSecondPass})
	c.reaches("one", structs.CopierAwaitsWord)
	listed, err := c.server.Copiers.Backups(t.Context(), vault)
	must.NoError(t, err)
	must.SliceEmpty(t, listed)
	c.mustHoldNoPassword()
	c.commit(&state.AdvanceCopier{Copier: named("one"), To: structs.CopierConfirmed})
	must.Eq(t, 3, c.reaches("one", structs.CopierDone).Result.Bytes)
	manifest, err := c.server.Copiers.Manifest(t.Context(), vault, "o")
	must.NoError(t, err)
	must.StrContains(t, string(manifest.Job), "sleep")

	c.createVolume("fresh")
	c.start("back", structs.CopierOrder{Kind: structs.CopyVerify, Backup: "one"}, "fresh")
	c.reaches("back", structs.CopierDone)
	restored, err := os.ReadFile(c.fileOf(c.runOn("reader", "fresh")))
	must.NoError(t, err)
	must.Eq(t, "new", string(restored))
}

// copierMounts returns the lines of any process's mount table that have all the words.
func (c *copying) copierMounts(words ...string) (found []string) {
	tables, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
	for _, path := range tables {
		table, _ := os.ReadFile(path) // the process may have gone
		for line := range bytes.Lines(table) {
			lacks := slices.ContainsFunc(words, func(word string) bool { return !bytes.Contains(line, []byte(word)) })
			if !lacks && !slices.Contains(found, string(line)) {
				found = append(found, string(line))
			}
		}
	}
	return found
}

func (c *copying) mustHoldNoPassword() {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	must.NoError(c, filepath.WalkDir(c.config.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, path)
		}
		return nil
	}))
	for _, path := range files {
		content, _ := os.ReadFile(path) // it may have gone
		must.False(c, bytes.Contains(content, []byte(testenv.ResticPassword)), must.Sprint(path))
	}
}

func TestACopierNamesWhatWentWrong(t *testing.T) {
	c := startCopying(t)
	c.applyRepository("another-password")
	c.startSharing("password")
	must.Eq(t, errs.ReasonWrongPassword, c.reaches("password", structs.CopierFailed).Failure.Reason)
	c.applyRepository(testenv.ResticPassword)

	c.startSharing("cut")
	copier := c.reaches("cut", structs.CopierAwaitsPause)
	run, err := process.NewCopier(drivers.Config{}).Adopt(t.Context(), filepath.Join(c.config.DataDir, "client/tasks", string(copier.Alloc), workload.DriverCopier))
	must.NoError(t, err)
	_, err = run.Exec(t.Context(), drivers.ExecSpec{Command: []string{"true"}})
	must.Eq(t, errs.Denied, errs.ClassOf(err))

	must.NoError(t, os.Rename(c.folder, c.folder+".away"))
	c.startSharing("gone")
	must.Eq(t, errs.ReasonRepositoryMissing, c.reaches("gone", structs.CopierFailed).Failure.Reason)
	must.DirNotExists(t, c.folder)
	must.NoError(t, os.Rename(c.folder+".away", c.folder))

	_, err = c.api.StopJob(t.Context(), "db", false)
	must.NoError(t, err)
	must.Eq(t, errs.ReasonCopierStopped, c.reaches("cut", structs.CopierFailed).Failure.Reason)
	c.await("the volume", func(s *state.Snapshot) bool {
		return s.CheckUnused(structs.VolumeKey{Namespace: vault.Namespace, ID: "data"}) == nil
	})

	c.start("forget", structs.CopierOrder{Kind: structs.CopyForget, Forget: []string{"cut"}}, "")
	c.reaches("forget", structs.CopierDone)
	left, _ := filepath.Glob(filepath.Join(c.folder, "snapshots/*"))
	scratch, _ := filepath.Glob(filepath.Join(c.config.DataDir, "alloc/*/copier/local/*"))
	must.SliceEmpty(t, append(left, scratch...))
}
