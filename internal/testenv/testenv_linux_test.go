package testenv

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"
)

func TestMain(m *testing.M) {
	Isolate()
	m.Run()
}

func TestIsolatedTestsRunUnderAnInitOfTheirOwn(t *testing.T) {
	RequireMounts(t)
	must.Eq(t, 1, os.Getppid())
}

func TestShortDirNeverDeletesThroughAMount(t *testing.T) {
	RequireMounts(t)
	precious := filepath.Join(t.TempDir(), "precious")
	must.NoError(t, os.WriteFile(precious, nil, 0o600))
	var dir string
	t.Run("leaves a mount behind", func(t *testing.T) {
		dir = ShortDir(t)
		must.NoError(t, syscall.Mount(filepath.Dir(precious), dir, "", syscall.MS_BIND, ""))
	})
	must.FileExists(t, precious)
	must.DirNotExists(t, dir)
}

type verdict struct {
	testing.TB
	failed, skipped bool
}

func (v *verdict) Fatalf(string, ...any) { v.failed = true }
func (v *verdict) Skip(...any)           { v.skipped = true }

func TestSkipFailsOnlyWhereSkippingIsForbidden(t *testing.T) {
	for value, wantFailure := range map[string]bool{"": false, "1": true} {
		t.Setenv(noSkipVariable, value)
		got := &verdict{TB: t}
		Skip(got, "needs something")
		must.Eq(t, wantFailure, got.failed)
		must.True(t, got.failed || got.skipped)
	}
}
