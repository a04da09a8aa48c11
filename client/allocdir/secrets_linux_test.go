package allocdir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/internal/owner"
	"github.com/pannier-io/pannier/internal/testenv"
)

func createSecrets(t *testing.T, dir Dir, seen bool) string {
	must.NoError(t, dir.CreateSecrets("task", 1, func(string) bool { return seen }))
	t.Cleanup(func() { must.NoError(t, dir.RemoveSecrets("task")) })
	return dir.Task("task").Secrets
}

func writeSecret(dir Dir, text string) error {
	return dir.Write("task", File{Path: "secrets/app/key", Text: text, Mode: 0o644, UID: owner.Unchanged, GID: owner.Unchanged})
}

func TestSecretsAreInMemoryUntilTheFolderIsRemoved(t *testing.T) {
	testenv.RequireMounts(t)
	for _, mountIsSeen := range []bool{true, false} {
		dir := create(t)
		secrets := createSecrets(t, dir, mountIsSeen)
		must.NoError(t, writeSecret(dir, "hidden"))
		kept, err := filepath.EvalSymlinks(secrets)
		must.NoError(t, err)
		must.Eq(t, !mountIsSeen, strings.HasPrefix(kept, sharedMemory))
		var kind unix.Statfs_t
		must.NoError(t, unix.Statfs(kept, &kind))
		must.True(t, kind.Type == unix.TMPFS_MAGIC)
		must.DirMode(t, kept, os.ModeDir|0o700)

		createSecrets(t, dir, mountIsSeen) // as for the next run
		must.FileContains(t, filepath.Join(secrets, "app/key"), "hidden")

		must.NoError(t, dir.Remove())
		must.DirNotExists(t, string(dir))
		must.DirNotExists(t, filepath.Dir(kept))
	}
}

func TestSecretsAreLimitedInSize(t *testing.T) {
	testenv.RequireMounts(t)
	dir := create(t)
	createSecrets(t, dir, true)
	must.NoError(t, writeSecret(dir, strings.Repeat("x", 1<<20)))
	must.ErrorIs(t, writeSecret(dir, strings.Repeat("x", 1<<20+1)), unix.ENOSPC)
}

func TestSecretsAreMadeAnewAfterARebootOrFromTheDisk(t *testing.T) {
	testenv.RequireMounts(t)
	for name, leave := range map[string]func(secrets string) error{
		"files on disk": func(secrets string) error { return os.MkdirAll(filepath.Join(secrets, "old"), 0o777) },
		"a dead link":   func(secrets string) error { return os.Symlink(sharedMemory+"gone/secrets", secrets) },
	} {
		dir := create(t)
		must.NoError(t, leave(dir.Task("task").Secrets))
		secrets := createSecrets(t, dir, true)
		must.NoError(t, writeSecret(dir, "hidden"))
		must.NoError(t, unix.Unmount(secrets, 0))
		onDisk, err := os.ReadDir(secrets)
		must.NoError(t, err)
		must.SliceEmpty(t, onDisk, must.Sprint(name))
	}
}

func TestAnotherUsersFolderIsNotTakenForTheSecretsAsRoot(t *testing.T) {
	testenv.RequireRoot(t)
	testenv.RequireMounts(t)
	dir := create(t)
	secrets := createSecrets(t, dir, false)
	theirs, _ := linkedSecrets(secrets)
	defer os.RemoveAll(theirs) //nolint:errcheck // it is empty
	must.NoError(t, os.Chown(theirs, 4321, 4321))
	createSecrets(t, dir, false)
	must.NoError(t, writeSecret(dir, "hidden"))
	must.DirNotExists(t, filepath.Join(theirs, "secrets/app"))
}

func TestAMountAmongTheSecretsIsKept(t *testing.T) {
	testenv.RequireMounts(t)
	dir := create(t)
	inside := filepath.Join(createSecrets(t, dir, true), "volume")
	must.NoError(t, os.Mkdir(inside, 0o700))
	must.NoError(t, unix.Mount(t.TempDir(), inside, "", unix.MS_BIND, ""))
	must.ErrorContains(t, dir.Remove(), "something is mounted")
	must.NoError(t, unix.Unmount(inside, 0))
}
