//go:build linux

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/shoenig/test/must"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

func TestASnapshotIsTakenOnceAndKept(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}})
	w.Create(harness.Spec("db"))
	write := func(text string) {
		w.Must(os.WriteFile(filepath.Join(w.Provider.Folder("db"), "note"), []byte(text), 0o644))
	}
	noteIn := func(snapshot string) string {
		spec := harness.Spec("from-" + snapshot)
		spec.SnapshotID = snapshot
		w.Create(spec)
		text, err := os.ReadFile(filepath.Join(w.Provider.Folder(spec.Name), "note"))
		w.Must(err)
		return string(text)
	}

	// A second snapshot under a name would be the first one.
	write("monday")
	says(t, w, true, "volume snapshot create db nightly")
	write("tuesday")
	says(t, w, false, "volume snapshot create db nightly", "already", "another name")
	must.Eq(t, "monday", noteIn("nightly"))

	// A caller that names its request may repeat it, and no other caller may.
	named := &api.Snapshot{Name: "named", SourceVolumeID: "db", RequestID: "first"}
	must.Eq(t, pollSnapshot(w, named).ID, pollSnapshot(w, named).ID)
	named.RequestID = "second"
	_, err := w.API().CreateSnapshot(w.Ctx, named)
	must.Eq(t, http.StatusConflict, api.StatusOf(err))

	// One that does not polls by repeating it, here through a bad moment of the provider's.
	slow := &api.Snapshot{Name: "slow", SourceVolumeID: "db"}
	w.Provider.Inject("db", provider.CreateSnapshot, provider.Trouble{Unready: true})
	cut, err := w.API().CreateSnapshot(w.Ctx, slow)
	must.NoError(t, err)
	must.False(t, cut.IsReady)
	write("wednesday")
	w.Provider.Inject("db", provider.CreateSnapshot, fails)
	w.Until("a poll to fail", func() bool {
		return slices.ContainsFunc(w.Provider.Calls("db", provider.CreateSnapshot), func(c provider.Call) bool { return c.Code != codes.OK })
	})
	w.Provider.HealAll()
	must.Eq(t, cut.ID, pollSnapshot(w, slow).ID)
	must.Eq(t, "tuesday", noteIn("slow"))
}

// pollSnapshot repeats the request until the snapshot is ready. No repeat may fail.
func pollSnapshot(w *harness.World, want *api.Snapshot) (snapshot *api.Snapshot) {
	w.Until("snapshot "+want.Name+" to be ready", func() bool {
		var err error
		snapshot, err = w.API().CreateSnapshot(w.Ctx, want)
		w.Must(err)
		return snapshot.IsReady
	})
	return snapshot
}
