package httpapi

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/pannier-io/pannier/api"
)

func TestARestoreNeedsTheRightToMakeVolumes(t *testing.T) {
	t.Parallel()
	w := startTeam(t)
	with := func(capabilities string) *api.Client {
		return w.as(w.grant(fmt.Sprintf("namespace %q { capabilities = [%s] }\nplugin { policy = \"read\" }", teamName, capabilities)).SecretID).In(teamName)
	}
	backups := with(`"restore-backup", "write-backup"`)
	refused(t, http.StatusForbidden, "csi-write-volume", errorOf(backups.StartRestore(w.ctx, w.backup, api.RestoreRequest{})))
	refused(t, http.StatusForbidden, "csi-write-volume", errorOf(backups.VerifyBackup(w.ctx, w.backup, api.RestoreRequest{})))

	restorer := with(`"restore-backup", "csi-write-volume"`)
	refused(t, http.StatusConflict, "not agreed", errorOf(restorer.StartRestore(w.ctx, w.backup, api.RestoreRequest{Replaces: []string{}})))
	started := got(restorer.StartRestore(w.ctx, w.backup, api.RestoreRequest{Prefix: "test-"}))
	refused(t, http.StatusForbidden, "restore-backup", errorOf(with(`"write-backup"`).CancelRestore(w.ctx, started.ID)))
}
