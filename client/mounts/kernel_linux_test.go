package mounts

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	m.Run()
}

func TestLookTellsAVolumeFromABareFolder(t *testing.T) {
	testenv.RequireMounts(t)
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	for _, name := range []string{"bare", "db [0]"} {
		must.NoError(t, os.Mkdir(at(name), 0o755))
	}
	must.NoError(t, unix.Mount(at("bare"), at("db [0]"), "", unix.MS_BIND, ""))
	t.Cleanup(func() { must.NoError(t, unix.Unmount(at("db [0]"), 0)) })
	must.NoError(t, os.WriteFile(at("file"), nil, 0o600))
	must.NoError(t, os.Symlink("/dev/null", at("link")))
	must.NoError(t, os.Symlink("/dev/gone", at("dangling")))

	for name, want := range map[string]Presence{"missing": Absent, "bare": Absent, "file": Absent, "dangling": Absent, "db [0]": Live, "link": Live} {
		got, err := look(at(name))
		must.NoError(t, err)
		must.Eq(t, want, got, must.Sprint(name))
	}
}

func TestTidyingKeepsAnythingThatIsNotEmpty(t *testing.T) {
	base := t.TempDir()
	for _, path := range []string{"per-alloc/a/db/rw/data", "per-alloc/b/db/rw"} {
		must.NoError(t, kernel{}.MakeFolder(filepath.Join(base, path)))
	}
	kernel{}.RemoveEmpty(base, "per-alloc/a/db/rw")
	kernel{}.RemoveEmpty(base, "per-alloc/b/db/rw")
	must.DirExists(t, filepath.Join(base, "per-alloc/a/db/rw/data"))
	must.DirNotExists(t, filepath.Join(base, "per-alloc/b"))
}
