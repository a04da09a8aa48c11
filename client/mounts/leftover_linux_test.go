package mounts

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/testenv"
)

func TestDetachUndoesStackedAndNestedMountsButNoneInUse(t *testing.T) {
	testenv.RequireMounts(t)
	dir := testenv.ShortDir(t)
	path, neighbour := filepath.Join(dir, "volume"), filepath.Join(dir, "volume-2")
	for _, point := range []string{neighbour, path, path, filepath.Join(path, "below")} {
		must.NoError(t, os.MkdirAll(point, 0o700))
		must.NoError(t, syscall.Mount("none", point, "tmpfs", 0, ""))
	}
	user, err := os.Create(filepath.Join(path, "below", "file"))
	must.NoError(t, err)
	must.ErrorIs(t, realKernel(t).Detach(path), syscall.EBUSY)
	must.NoError(t, user.Close())

	must.NoError(t, realKernel(t).Detach(path))
	must.NoError(t, os.Remove(path))
	must.NoError(t, syscall.Unmount(neighbour, 0))
}
