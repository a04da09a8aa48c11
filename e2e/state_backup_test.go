//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
	"github.com/pannier-io/pannier/internal/statebackup"
	"github.com/pannier-io/pannier/internal/testenv"
)

func awaitStateBackups(w *harness.World, what string, holds func(*api.StateBackups) bool) (s *api.StateBackups) {
	w.Until(what, func() bool {
		var err error
		s, _, err = w.API().StateBackups(w.Ctx, api.Query{})
		return err == nil && holds(s)
	})
	return s
}

func TestAClusterComesBackFromItsRepositorysFile(t *testing.T) {
	t.Parallel()
	folder, file := filepath.Join(t.TempDir(), "state"), filepath.Join(t.TempDir(), "cluster.hcl")
	testenv.NewResticRepository(t, folder)
	must.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "name = \"state\"\nurl = %q\npassword = %q\nshared = true\n", folder, testenv.ResticPassword), 0o600))
	w := harness.Start(t, harness.Options{Servers: 3, Clients: []string{"a"}})
	held := func() (ids []string) {
		var all []statebackup.Backup
		w.Must(json.Unmarshal([]byte(w.CLI("operator", "backup", "list", "-json", file)), &all))
		for _, b := range all {
			ids = append(ids, b.ID)
		}
		return ids
	}
	schedule := func(cron string) { w.CLI("operator", "backup", "enable", "-schedule", cron, "-keep", "last=1", file) }
	running := func(s *api.StateBackups) bool { return s.Recent[0].Status == "running" }
	const always = "* * * * * * *"
	w.Create(harness.Spec("db"))
	w.Run(harness.Writer("db", "db"))
	w.AwaitWriter("db", "a", ever)

	schedule(always)
	leader := w.Leader()
	cut := awaitStateBackups(w, "a backup under way", running).Recent[0].ID
	w.PowerOff(leader)
	awaitStateBackups(w, "the next leader to finish it, and another", func(s *api.StateBackups) bool {
		return slices.IndexFunc(s.Recent, func(b api.StateBackup) bool { return b.ID == cut && b.Status == "good" }) > 1
	})
	schedule("@yearly")
	words := strings.Fields(w.CLI("operator", "backup", "create"))
	byHand := words[len(words)-1]
	w.CLI("operator", "keys", "rotate")
	w.CLI("operator", "backup", "create")
	before := held()

	// A failure is loud.
	must.NoError(t, os.Rename(folder, folder+".away"))
	output, err := w.Command(w.Ctx, "operator", "backup", "create").CombinedOutput()
	must.Error(t, err)
	must.StrContains(t, string(output), "is it mounted?")
	must.StrContains(t, w.CLI("operator", "backup", "status"), "Missed")
	var metrics strings.Builder
	w.Must(w.Leader().API().PrometheusMetrics(w.Ctx, &metrics))
	must.StrContains(t, metrics.String(), "\npannier_state_backup_missed 1\n")
	var seen string
	reading, stop := context.WithTimeout(w.Ctx, cluster.Timeout)
	defer stop()
	_ = w.API().Events(reading, nil, 1, func(batch *api.Events) error { // it ends by being cancelled
		if seen += string(value(json.Marshal(batch))(t)); strings.Contains(seen, "StateBackupFailed") {
			stop()
		}
		return nil
	})
	must.StrContains(t, seen, "StateBackupFailed")
	must.StrNotContains(t, seen, testenv.ResticPassword)

	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGTERM))
	for _, h := range w.Servers {
		w.PowerOff(h)
		w.Must(os.RemoveAll(h.Dir))
	}
	must.NoError(t, os.Rename(folder+".away", folder))
	for _, h := range w.Servers {
		w.Must(h.PowerOn())
	}
	w.Leader()
	must.Error(t, w.Command(w.Ctx, "operator", "backup", "restore", file).Run(), must.Sprint("nobody said yes"))
	must.StrNotContains(t, w.CLI("operator", "backup", "restore", "-yes", file, byHand[:8]), "To Be Given Again")
	w.Must(w.A.StartAgent())
	value(w.API().StopAlloc(w.Ctx, w.Allocs("db")[0].ID))(t)
	must.StrContains(t, fmt.Sprint(w.AwaitCalls("db", provider.Mount, 2)[1].Request), harness.Secret)

	// The restored cluster prunes its own backups, and none from before. A lock of the lost leader would put that off for half an hour.
	plain := exec.CommandContext(w.Ctx, "sh", "-ec", "restic unlock --remove-all; restic dump latest /cluster.tar | tar x")
	plain.Dir, plain.Env = t.TempDir(), append(os.Environ(), "RESTIC_REPOSITORY="+folder, "RESTIC_PASSWORD="+testenv.ResticPassword, "RESTIC_CACHE_DIR="+t.TempDir())
	output, err = plain.CombinedOutput()
	must.NoError(t, err, must.Sprint(string(output)))
	schedule(always)
	first := awaitStateBackups(w, "a backup under way", running).Recent[0].ID
	awaitStateBackups(w, "two more", func(s *api.StateBackups) bool {
		return slices.IndexFunc(s.Recent, func(b api.StateBackup) bool { return b.ID == first }) > 2
	})
	w.CLI("operator", "backup", "disable")
	after := held()
	must.SliceContainsSubset(t, after, before)
	must.SliceNotContains(t, after, first)

	w.CLI("operator", "snapshot", "inspect", filepath.Join(plain.Dir, "state.snap"))
	w.CLI("operator", "keys", "import", filepath.Join(plain.Dir, "keys.json"))
	w.CLI("operator", "backup", "delete", "-yes", file, byHand)
	must.SliceNotContains(t, held(), byHand)
}
