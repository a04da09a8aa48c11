package command

import (
	"fmt"

	"github.com/pannier-io/pannier/client"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

func ensureIdentity(stateDir string) (wire.Identity, error) { return client.EnsureIdentity(stateDir) }

func resetIdentity(stateDir string) (identityReset, error) {
	reset, err := client.ResetIdentity(stateDir)
	switch errs.ClassOf(err) {
	case errs.Busy:
		err = fmt.Errorf("an agent is running on %s; stop it first", stateDir)
	case errs.NotFound:
		err = fmt.Errorf("%w\nGive the agent's data_dir with -data-dir or, if its file sets a state_dir, that with -state-dir", err)
	}
	return identityReset{OldNodeID: string(reset.OldNodeID), MovedTo: reset.MovedTo}, err
}
