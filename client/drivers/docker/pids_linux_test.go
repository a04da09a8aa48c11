package docker

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestTheAgentsProcessLimitIsTheDefaultAndTheMost(t *testing.T) {
	planFor := func(asked int64) (*plan, error) {
		return newPlan(drivers.DockerConfig{PidsLimit: 100}, &drivers.TaskSpec{}, &driverconfig.Container{Docker: driverconfig.Docker{PidsLimit: asked}})
	}
	for asked, want := range map[int64]int64{0: 100, -1: 100, 7: 7, 100: 100} {
		p, err := planFor(asked)
		must.NoError(t, err)
		must.Eq(t, want, *p.Host.PidsLimit)
	}
	_, err := planFor(101)
	must.Eq(t, errs.Denied, errs.ClassOf(err))
}
