package testenv

import (
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// ResticPassword opens the repositories from NewResticRepository.
const ResticPassword = "correct-horse"

//go:embed restic
var emptyRepository embed.FS

// NewResticRepository needs restic, and puts an empty repository in the folder. Its key
// has the weakest settings of scrypt, which spares each run of restic half a second.
func NewResticRepository(t testing.TB, folder string) {
	t.Helper()
	RequireProgram(t, "restic")
	files, err := fs.Sub(emptyRepository, "restic")
	if err == nil {
		err = os.CopyFS(folder, files)
	}
	for _, name := range []string{"data", "index", "locks", "snapshots"} {
		if err == nil {
			err = os.Mkdir(filepath.Join(folder, name), 0o700)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}
