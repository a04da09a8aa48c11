//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
	"github.com/pannier-io/pannier/internal/testenv"
)

func TestExclusiveWritersOfOneHostFolderTakeTurns(t *testing.T) {
	t.Parallel()
	dir, config := testenv.ShortDir(t), ""
	for _, name := range []string{"real", "apart"} {
		journal := filepath.Join(dir, name, "journal")
		must.NoError(t, os.Mkdir(filepath.Dir(journal), 0o755))
		must.NoError(t, os.WriteFile(journal, nil, 0o600))
		must.NoError(t, os.Chmod(journal, 0o666))
	}
	must.NoError(t, os.Symlink("real", filepath.Join(dir, "link")))
	for _, name := range []string{"real", "link", "apart"} {
		config += fmt.Sprintf("host_volume %q {\npath = %q\n}\n", name, filepath.Join(dir, name))
	}
	w := harness.Start(t, harness.Options{Clients: []string{"a"}, NoPlugin: true, ClientConfig: config})
	run := func(volume string) {
		job := harness.Writer(volume, volume)
		job.Group.Volumes["data"] = &api.VolumeRequest{Name: "data", Type: "host", Source: volume, AccessMode: harness.SingleWriter}
		w.Run(job)
	}
	awaitWriters := func(folder string, count int) (periods []provider.WritePeriod) {
		w.Until(fmt.Sprint(count, " writers in ", folder), func() bool {
			periods = provider.ReadJournal(filepath.Join(dir, folder))
			return len(periods) >= count
		})
		return periods
	}

	run("real")
	first := awaitWriters("real", 1)[0]
	run("link")
	awaitTaskEvent(w, "link", "Waiting for allocation "+first.Alloc[:8])
	run("apart")
	awaitWriters("apart", 1)
	second := w.Allocs("link")[0]
	must.Eq(t, "pending", second.ClientStatus)

	w.StopJob("real")
	periods := awaitWriters("real", 2)
	must.Eq(t, second.ID, periods[1].Alloc)
	must.True(t, periods[0].Last.Before(periods[1].First), must.Sprint("both wrote at once"))
}
