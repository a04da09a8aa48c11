package httpapi

import (
	"net/http"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

const teamRepository = "canary-repository"

func remoteRepository() *api.RepositorySpec {
	return &api.RepositorySpec{Name: teamRepository, Namespace: teamName, URL: "rest:http://127.0.0.1/", Password: testSecret, Env: map[string]string{"RESTIC_REST_PASSWORD": testSecret}}
}

func TestOnlyAnOperatorTouchesAFolderAndNobodySeesAPassword(t *testing.T) {
	w := startTeam(t)
	tenant := w.as(w.grant(`namespace "canary-team" { policy = "write" }`).SecretID).In(teamName)
	shown := got(tenant.ApplyRepository(w.ctx, remoteRepository()))
	must.Eq(t, []string{"RESTIC_REST_PASSWORD"}, shown.EnvKeys)
	must.StrNotContains(t, toJSON(shown), testSecret)
	stored := w.server.Cluster().Snapshot().Repository(structs.RepositoryKey{Namespace: teamName, Name: teamRepository})
	must.Len(t, 2, structs.SecretValues(stored))
	for _, value := range structs.SecretValues(stored) {
		must.True(t, structs.IsSealed(value))
	}

	folder := &api.RepositorySpec{Name: teamRepository, URL: "/srv/backups", Password: testSecret}
	_, err := tenant.ApplyRepository(w.ctx, folder)
	must.Eq(t, http.StatusForbidden, api.StatusOf(err))
	folder.Node = testNode
	must.Eq(t, testNode, got(w.ApplyRepository(w.ctx, folder)).NodeID)
	_, err = tenant.ApplyRepository(w.ctx, remoteRepository())
	must.Eq(t, http.StatusForbidden, api.StatusOf(err))
	_, err = tenant.DeleteRepository(w.ctx, teamRepository)
	must.Eq(t, http.StatusForbidden, api.StatusOf(err))
	must.Eq(t, folder.URL, got(w.DeleteRepository(w.ctx, teamRepository)).URL)
	must.SliceEmpty(t, read(tenant.Repositories(w.ctx, api.Query{})))
}
