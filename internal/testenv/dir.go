package testenv

import (
	"testing"

	"github.com/pannier-io/pannier/internal/sandbox"
)

// ShortDir is like t.TempDir, but short enough to hold Unix sockets and open to
// other users. Whatever is still mounted below it is unmounted before removal.
func ShortDir(t testing.TB) string {
	t.Helper()
	dir, err := sandbox.TempDir()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := sandbox.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}
