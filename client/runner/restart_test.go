package runner

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/workload"
)

func TestRestartsAreCountedByInterval(t *testing.T) {
	const fails = -1
	for mode, waits := range map[workload.RestartMode][]time.Duration{
		workload.RestartFail:  {time.Second, time.Second, fails, time.Second},
		workload.RestartDelay: {time.Second, time.Second, 40 * time.Second, time.Second},
	} {
		policy := workload.RestartPolicy{Attempts: 2, Interval: time.Minute, Delay: time.Second, Mode: mode}
		var window restartWindow
		for i, second := range []int64{0, 10, 20, 60} {
			wait, err := window.next(policy, time.Unix(second, 0))
			if err != nil {
				wait = fails
			}
			must.Eq(t, waits[i], wait, must.Sprint(mode, " at ", second))
		}
	}
}
