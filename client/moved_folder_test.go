package client

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"
)

func TestOnlyARenamedFolderOfThisClientIsSearchedForMounts(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{
		"alloc/one", "client/csi/node/disks/per-alloc/one", "client.old/csi/node/disks/per-alloc/one",
		"client-2/csi/node/disks/per-alloc/two", "copy/client/csi/node/disks/per-alloc/one",
	} {
		must.NoError(t, os.MkdirAll(filepath.Join(dir, path), 0o700))
	}
	must.Eq(t, []string{filepath.Join(dir, "client.old/csi/node")}, movedMountDirs(filepath.Join(dir, "client"), filepath.Join(dir, "alloc")))
}
