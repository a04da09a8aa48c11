package allocdir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/internal/owner"
	"github.com/pannier-io/pannier/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	m.Run()
}

func create(t *testing.T) Dir {
	dir := Dir(filepath.Join(t.TempDir(), "allocation"))
	must.NoError(t, dir.Create("task", false))
	return dir
}

func TestNothingIsRemovedAcrossAMountPoint(t *testing.T) {
	testenv.RequireMounts(t)
	dir, volume := create(t), t.TempDir()
	must.NoError(t, os.WriteFile(filepath.Join(volume, "data"), nil, 0o600))
	must.NoError(t, unix.Mount(volume, dir.Task("task").Local, "", unix.MS_BIND, ""))
	must.ErrorContains(t, Remove(string(dir)), "something is mounted")
	must.NoError(t, unix.Unmount(dir.Task("task").Local, 0))
	must.NoError(t, Remove(string(dir)))
	must.DirNotExists(t, string(dir))
	must.FileExists(t, filepath.Join(volume, "data"))
}

func TestAFileIsNotWrittenThroughALink(t *testing.T) {
	dir, outside := create(t), t.TempDir()
	local := dir.Task("task").Local
	must.NoError(t, os.Symlink(outside, filepath.Join(local, "folder")))
	must.NoError(t, os.Symlink(filepath.Join(outside, "file"), filepath.Join(local, "file")))
	write := func(path string) error {
		return dir.Write("task", File{Path: path, Text: "text", Mode: 0o644, UID: owner.Unchanged, GID: owner.Unchanged})
	}
	must.Error(t, write("local/folder/file"))
	must.NoError(t, write("local/file"))
	must.FileNotExists(t, filepath.Join(outside, "file"))
	must.NoError(t, write("alloc/data/shared"))
	must.FileContains(t, filepath.Join(dir.Task("task").Alloc, "data/shared"), "text")
}

func TestATasksNameCannotLeaveItsFolder(t *testing.T) {
	for _, name := range []string{"alloc", "..", "a/b", ""} {
		must.ErrorContains(t, create(t).Create(name, false), "cannot be named")
	}
}

func TestAMountsFilesAreNoPartOfTheData(t *testing.T) {
	testenv.RequireMounts(t)
	dir := create(t)
	target := filepath.Join(dir.Task("task").Local, "volume")
	must.NoError(t, os.Mkdir(target, 0o755))
	must.NoError(t, unix.Mount(t.TempDir(), target, "", unix.MS_BIND, ""))
	_, whileMounted := dir.HasData("task/local")
	must.NoError(t, unix.Unmount(target, 0))
	must.ErrorContains(t, whileMounted, "something is mounted")
	has, err := dir.HasData("task/local")
	must.NoError(t, err)
	must.True(t, has)
}
