package wire

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"
)

func TestHeartbeatsShareMomentsAndAreNeverLate(t *testing.T) {
	const interval, nodes = 5 * time.Second, 2000
	moments := map[time.Time]bool{}
	for i := range time.Duration(nodes) {
		began := time.Unix(1e9, 0).Add(interval * i / nodes)
		next := NextHeartbeat(began, interval)
		must.Between(t, interval-interval/heartbeatSteps, next.Sub(began), interval)
		moments[next] = true
	}
	must.MapLen(t, heartbeatSteps, moments)
}
