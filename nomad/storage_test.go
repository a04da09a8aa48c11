package nomad_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/archive"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
)

func withKey(t *testing.T, letter string) nomadtest.Option {
	path := filepath.Join(t.TempDir(), "key")
	must.NoError(t, os.WriteFile(path, []byte(strings.Repeat(letter, 44)+"\r\n"), 0o600))
	return func(c *nomad.Config) { c.SecretsKeyFile = path }
}

func mustNotStart(t *testing.T, why string, options ...nomadtest.Option) {
	t.Helper()
	_, err := nomad.New(nomadtest.Config(options...))
	must.ErrorContains(t, err, why)
}

// holds reports whether any file in the folder has the text, and checks that all are private.
func holds(t *testing.T, dir, text string) (found bool) {
	must.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		must.NoError(t, err)
		info, err := entry.Info()
		must.NoError(t, err)
		must.Zero(t, info.Mode().Perm()&0o077, must.Sprint(path))
		content, _ := os.ReadFile(path)
		found = found || bytes.Contains(content, []byte(text))
		return nil
	}))
	return found
}

func TestRestartReadsSnapshotAndLog(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := nomadtest.Server(t, inDir(dir))
	mark(t, first, "in-snapshot")
	must.NoError(t, first.Compact())
	mark(t, first, "in-log")
	mustNotStart(t, "another agent is using it", inDir(dir))
	must.NoError(t, first.Shutdown())
	must.True(t, holds(t, dir, "in-snapshot"))

	second := nomadtest.Server(t, inDir(dir))
	must.Eq(t, first.Members.Self().ID, second.Members.Self().ID)
	must.True(t, hasMark(second, "in-snapshot") && hasMark(second, "in-log"))
}

func TestNewerFormatStopsTheServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := nomadtest.Server(t, inDir(dir))
	s.AppendRaw([]byte{state.Format + 1, 1})
	<-s.Done()
	must.ErrorContains(t, s.Err(), "run a newer version")
	must.NoError(t, s.Shutdown())
	mustNotStart(t, "run a newer version", inDir(dir))

	must.NoError(t, os.WriteFile(filepath.Join(dir, "server.json"), []byte(`{"Format": 2}`), 0o600))
	mustNotStart(t, "it has format 2", inDir(dir))
}

func TestStateIsSealedAtRest(t *testing.T) {
	t.Parallel()
	dir, key, wrong := t.TempDir(), withKey(t, "a"), withKey(t, "b")
	for _, compact := range []bool{false, true} {
		s := nomadtest.Server(t, inDir(dir), key)
		awaitVoters(t, s) // Raft takes no snapshot while it records the new address
		mark(t, s, "planted")
		if compact {
			must.NoError(t, s.Compact())
		}
		must.NoError(t, s.Shutdown())
		must.False(t, holds(t, dir, "planted"))
		mustNotStart(t, "secrets_key_file holds key", inDir(dir), wrong)
		mustNotStart(t, "secrets_key_file is not set", inDir(dir))
	}
	s := nomadtest.Server(t, inDir(dir), key)
	must.True(t, hasMark(s, "planted"))

	joiner := nomadtest.Launch(t, joining(s), wrong)
	<-joiner.Done()
	must.ErrorContains(t, joiner.Err(), "must be the same on all servers")

	backup, err := s.SaveBackup(t.Context())
	must.NoError(t, err)
	must.True(t, backup.Info.Sealed)
	must.ErrorContains(t, nomadtest.Server(t, wrong).RestoreBackup(t.Context(), bytes.NewReader(backup.Data)), "secrets_key_file holds key")
	other := nomadtest.Server(t, key)
	must.NoError(t, other.RestoreBackup(t.Context(), bytes.NewReader(backup.Data)))
	must.True(t, hasMark(other, "planted"))
}

func TestRestoreReplacesTheStateOnEveryServer(t *testing.T) {
	t.Parallel()
	source := nomadtest.Server(t)
	mark(t, source, "saved")
	identity := registerBare(t, source, "n", nil).Identity
	backup, err := source.SaveBackup(t.Context())
	must.NoError(t, err)

	servers, dirs := durableCluster(t, nomadtest.Steady)
	var epoch uint64
	for range 2 {
		leader := nomadtest.Leader(t, servers...)
		mark(t, leader, "overwritten")
		must.NoError(t, leader.RestoreBackup(t.Context(), bytes.NewReader(backup.Data)))
		mark(t, leader, "later")
		must.Greater(t, epoch, leader.Cluster().Snapshot().Epoch())
		epoch = leader.Cluster().Snapshot().Epoch()
	}
	for _, s := range servers {
		nomadtest.Await(t, "the restored state", func() bool { return s.Cluster().Snapshot().Epoch() == epoch && hasMark(s, "later") })
		must.True(t, hasMark(s, "saved") && !hasMark(s, "overwritten"))
	}
	reply, err := dialAs(t, servers[0], identity, nil).beat(t.Context())
	must.NoError(t, err)
	must.True(t, reply.Register, must.Sprint("the node is asked for its mounts"))

	for _, s := range servers {
		must.NoError(t, s.Crash())
	}
	for _, s := range servers {
		again := nomadtest.Launch(t, inDir(dirs[s]), joining())
		must.True(t, hasMark(again, "saved"))
		must.NoError(t, again.Crash())
	}
}

func TestDamagedBackupIsRefusedWhole(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	backup, err := s.SaveBackup(t.Context())
	must.NoError(t, err)
	info, err := archive.Inspect(bytes.NewReader(backup.Data))
	must.NoError(t, err)
	must.Eq(t, backup.Info, info)

	mark(t, s, "kept")
	flipped := bytes.Clone(backup.Data)
	flipped[len(flipped)/2] ^= 0xff
	for _, damaged := range [][]byte{nil, []byte("text"), flipped, backup.Data[:len(backup.Data)/2], backup.Data[:len(backup.Data)-1]} {
		mustFailWith(t, errs.Invalid, s.RestoreBackup(t.Context(), bytes.NewReader(damaged)))
	}
	must.True(t, hasMark(s, "kept"))
}
