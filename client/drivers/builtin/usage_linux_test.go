package builtin

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/drivers"
)

func TestUsageCountsATasksChildren(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		task := f.start(`(while :; do :; done) & echo started; ` + forever)
		f.awaitOutput("started")
		var used drivers.Usage
		f.await(func() bool {
			var err error
			used, err = task.(drivers.Measurer).Usage(f.Context())
			must.NoError(f, err)
			return used.UserCPU+used.SystemCPU >= 200*time.Millisecond
		})
		must.Between(f, 1, used.Memory, 1<<30)
	})
}
