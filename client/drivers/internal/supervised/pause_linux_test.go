package supervised

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/supervisor"
)

func TestASupervisorThatCannotPauseIsNamedAsTheCause(t *testing.T) {
	must.ErrorContains(t, pauseError(supervisor.Reply{Error: `unknown request "check-pause"`}, nil), "earlier version")
}
