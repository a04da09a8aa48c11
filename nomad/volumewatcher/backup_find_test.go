package volumewatcher

import (
	"context"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/nomad/backups"
	leading "github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// backupDesk lets package backups serve requests in the world. Each repository holds all that has been published.
type backupDesk struct {
	leading.Cluster
	w *world
}

func (w *world) backupService() *backups.Service {
	return backups.New(backupDesk{w: w}, nil, backupDesk{w: w}, hclog.NewNullLogger(), prometheus.NewRegistry())
}

func (d backupDesk) Snapshot() *state.Snapshot { return d.w.store.Snapshot() }

func (d backupDesk) Commit(_ context.Context, cmd state.Command) (*state.Changes, error) {
	return &state.Changes{}, d.w.commit(cmd)
}

func (d backupDesk) Backups(context.Context, structs.RepositoryKey) (all []*structs.Manifest, _ error) {
	for id := range d.w.published {
		all = append(all, &d.w.taken[id].Manifest)
	}
	return all, nil
}

func (d backupDesk) Manifest(_ context.Context, _ structs.RepositoryKey, id string) (*structs.Manifest, error) {
	if !d.w.published[id] {
		return nil, errs.Errorf(errs.NotFound, "backup not found")
	}
	return &d.w.taken[id].Manifest, nil
}

func scopeIn(namespace, repository string, mayEverywhere bool) backups.Scope {
	return backups.Scope{Namespace: namespace, Repository: repository, May: func(string) bool { return mayEverywhere }}
}

func TestNamespacesThatShareARepositoryKeepTheirBackupsApart(t *testing.T) {
	w, order := withGoodBackup(t, structs.ReplaceRestore)
	same := repositoryOrder(vault)
	same.Repository.Namespace = "team"
	w.do(&state.PutNamespace{Namespace: structs.Namespace{Name: "team"}})
	w.do(same)
	s, tenant, operator := w.backupService(), scopeIn("team", vault, false), scopeIn("team", vault, true)

	listed, _, err := s.InRepository(t.Context(), tenant)
	must.NoError(t, err)
	must.SliceEmpty(t, listed)
	_, err = s.Find(t.Context(), tenant, order.Backup)
	must.Eq(t, errs.NotFound, errs.ClassOf(err))

	_, err = s.Find(t.Context(), operator, order.Backup)
	must.NoError(t, err)
	_, _, err = s.Delete(t.Context(), operator, order.Backup)
	must.ErrorContains(t, err, "delete it there")
}

// withCopy has a good backup in the vault, and returns it as it is found in the repository "copy".
func withCopy(t *testing.T) (*world, *structs.Backup) {
	w, order := withGoodBackup(t, structs.ReplaceVerify)
	w.do(repositoryOrder("copy"))
	copied, err := w.backupService().Find(t.Context(), scopeIn(order.Key.Namespace, "copy", false), order.Backup)
	must.NoError(t, err)
	return w, copied
}

func TestDeletingACopyLeavesTheOriginal(t *testing.T) {
	w, copied := withCopy(t)
	_, _, err := w.backupService().Delete(t.Context(), scopeIn(copied.Key.Namespace, "copy", false), copied.Key.ID)
	must.ErrorContains(t, err, `on record in repository "vault"`)
	must.NoError(t, w.store.Snapshot().Backup(copied.Key).CheckGood())
}

func TestVerifyingACopySaysNothingOfTheOriginal(t *testing.T) {
	w, copied := withCopy(t)
	order := w.restoreOf(copied, structs.ReplaceVerify)
	w.do(order)
	w.awaitPhase(order, structs.ReplaceDone)
	must.True(t, w.backupOf(order).VerifiedAt.IsZero())
}

func TestABackupThatEndedAfterTheStateWasSavedCanBeRestored(t *testing.T) {
	w := withDatabase(t, nil)
	key := w.startBackup(backups.Request{Job: "app", Repository: vault})
	w.awaitBackupIn(key, structs.BackupCopying)
	saved := w.persist(w.store)
	w.awaitBackups()
	w.install(saved)
	w.pass(20 * time.Second)
	s, scope := w.backupService(), scopeIn(key.Namespace, vault, false)

	found, err := s.Find(t.Context(), scope, key.ID)
	must.NoError(t, err)
	must.NoError(t, found.CheckGood())
	listed, _, err := s.InRepository(t.Context(), scope)
	must.NoError(t, err)
	must.Eq(t, []*structs.Backup{found}, listed)
	order := w.restoreOf(found, structs.ReplaceRestore)
	w.do(order)
	w.awaitPhase(order, structs.ReplaceDone)

	delete(w.published, key.ID)
	found, err = s.Find(t.Context(), scope, key.ID)
	must.NoError(t, err)
	must.ErrorContains(t, found.CheckGood(), "state was restored")
}
