package statebackups_test

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/restic"
	"github.com/pannier-io/pannier/internal/statebackup"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/archive"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/calendar"
	"github.com/pannier-io/pannier/structs/errs"
)

func setting(t *testing.T) structs.StateBackups {
	r := structs.Repository{Name: "state", URL: filepath.Join(t.TempDir(), "state"), Password: structs.Secrets{structs.PasswordKey: testenv.ResticPassword}}
	testenv.NewResticRepository(t, r.URL)
	return structs.StateBackups{Repository: r, Keep: calendar.DefaultKeep, Schedule: structs.BackupSchedule{Cron: "@yearly"}}
}

func awaitRest(t *testing.T, s *nomad.Server) (row *structs.StateBackups) {
	t.Helper()
	nomadtest.Await(t, "a backup to end", func() bool {
		row = s.Cluster().Snapshot().StateBackups()
		return len(row.Recent) > 0 && row.Running() == nil && row.Asked == "" && !row.Schedule.Review
	})
	return row
}

func enable(t *testing.T, s *nomad.Server, to structs.StateBackups) (first string) {
	t.Helper()
	_, err := s.StateBackups.Enable(t.Context(), to)
	must.NoError(t, err)
	row := awaitRest(t, s)
	must.Eq(t, "", row.Schedule.Missed)
	return row.Schedule.LastGood
}

func open(t *testing.T, config *structs.Repository) *statebackup.Repository {
	r, err := statebackup.Open(t.Context(), config, false)
	must.NoError(t, err)
	t.Cleanup(func() { must.NoError(t, r.Close()) })
	return r
}

func TestABackupThatALostLeaderWroteIsNotWrittenAgain(t *testing.T) {
	t.Parallel()
	keyFile := filepath.Join(t.TempDir(), "secrets.key")
	must.NoError(t, os.WriteFile(keyFile, []byte(rand.Text()+rand.Text()), 0o600))
	s, to := nomadtest.Server(t, nomadtest.Steady, func(c *nomad.Config) { c.SecretsKeyFile = keyFile }), setting(t)
	first, r := enable(t, s, to), open(t, &to.Repository)
	contents, _, err := r.Read(t.Context(), first)
	must.NoError(t, err)
	info, err := archive.Inspect(bytes.NewReader(contents.State))
	must.NoError(t, err)
	must.False(t, info.Sealed, must.Sprint("the repository's file is to be enough"))
	must.StrContains(t, string(contents.Keys), string(info.NeedsKeys[0]))

	at := time.Unix(1e9, 0).UTC()
	must.NoError(t, r.Write(t.Context(), statebackup.Backup{ID: "written", At: at, Cluster: "another"}, contents))
	_, err = s.Cluster().Commit(t.Context(), &state.AskStateBackup{ID: "written"})
	must.NoError(t, err)
	must.Eq(t, at, awaitRest(t, s).Schedule.LastGoodAt.UTC())
	_, err = r.Find(t.Context(), "")
	must.ErrorContains(t, err, "several clusters")
	must.NoError(t, s.RestoreBackup(t.Context(), bytes.NewReader(contents.State)))
}

func TestTheStateAndVolumesKeepOutOfEachOthersRepositories(t *testing.T) {
	t.Parallel()
	s, to := nomadtest.Server(t, nomadtest.Steady), setting(t)
	id := enable(t, s, to)
	ofVolumes, err := restic.New(&to.Repository, restic.Options{})
	must.NoError(t, err)
	defer ofVolumes.Close()
	listed, err := ofVolumes.Backups(t.Context())
	must.NoError(t, err)
	must.SliceEmpty(t, listed)
	must.Eq(t, errs.NotFound, errs.ClassOf(ofVolumes.ReadStream(t.Context(), id, new(bytes.Buffer))))
	must.NoError(t, ofVolumes.Forget(t.Context(), []string{id}))
	_, _, err = open(t, &to.Repository).Read(t.Context(), id)
	must.NoError(t, err)

	_, err = ofVolumes.BackUpStream(t.Context(), &structs.Manifest{ID: "theirs", File: "data"}, strings.NewReader("data"))
	must.NoError(t, err)
	_, err = s.StateBackups.Enable(t.Context(), to)
	must.ErrorContains(t, err, "holds backups of volumes")
}

func TestARepositoryThatHasGoneIsNotMadeAgain(t *testing.T) {
	t.Parallel()
	s, to := nomadtest.Server(t, nomadtest.Steady), setting(t)
	first := enable(t, s, to)
	must.NoError(t, os.RemoveAll(to.Repository.URL))
	_, _, err := s.StateBackups.Ask(t.Context())
	must.NoError(t, err)
	row := awaitRest(t, s)
	must.StrContains(t, row.Schedule.Missed, "is it mounted?")
	must.Eq(t, first, row.Schedule.LastGood)
	_, err = s.StateBackups.Enable(t.Context(), to)
	must.ErrorContains(t, err, "is it mounted?")
	must.DirNotExists(t, to.Repository.URL)
}

func TestASettingThatCannotWorkIsRefused(t *testing.T) {
	s, good := nomadtest.Leader(t, nomadtest.Cluster(t, 2)...), setting(t)
	good.Repository.Shared = true
	for want, change := range map[string]func(*structs.StateBackups){
		"shared = true":   func(to *structs.StateBackups) { to.Repository.Shared = false },
		"no namespace":    func(to *structs.StateBackups) { to.Repository.Namespace = "team" },
		"five fields":     func(to *structs.StateBackups) { to.Schedule.Cron = "often" },
		"not a time zone": func(to *structs.StateBackups) { to.Schedule.TimeZone = "Mars" },
		"keep nothing":    func(to *structs.StateBackups) { to.Keep = calendar.Keep{} },
		"password of repos": func(to *structs.StateBackups) {
			to.Repository.Password = structs.Secrets{structs.PasswordKey: "another"}
		},
	} {
		to := good
		change(&to)
		_, err := s.StateBackups.Enable(t.Context(), to)
		must.ErrorContains(t, err, want)
	}
	t.Setenv("PATH", t.TempDir())
	_, err := s.StateBackups.Enable(t.Context(), good)
	must.ErrorContains(t, err, "restic is not installed")
	must.Nil(t, s.Cluster().Snapshot().StateBackups())
}
