//go:build linux

package e2e

import (
	"sync"
	"testing"
	"time"

	"github.com/pannier-io/pannier/e2e/harness"
)

// BenchmarkFailover reports, with default settings, the seconds from a dead writer's last line to the next writer's first.
// The clusters mostly wait, so they run side by side. It ignores b.N: give it -benchtime 1x.
func BenchmarkFailover(b *testing.B) {
	worlds := make([]*harness.World, len(failovers))
	for i, f := range failovers {
		worlds[i] = f.start(b, harness.Options{}, 10*time.Second)
	}
	elections := make([]time.Duration, len(failovers))
	var watchers sync.WaitGroup
	defer watchers.Wait()
	for i, f := range failovers {
		w := worlds[i]
		if f.strike(w); f.threeServers {
			struck := time.Now()
			watchers.Go(func() {
				if _, err := w.AwaitLeader(w.Ctx); err != nil {
					b.Error(err)
				}
				elections[i] = time.Since(struck)
			})
		}
	}
	watchers.Wait()
	for i, f := range failovers {
		next := worlds[i].AwaitWriter("db", "b", ever)
		b.ReportMetric(next.First.Sub(worlds[i].Provider.WritePeriods("db")[0].Last).Seconds(), "s/"+f.name)
		if f.threeServers {
			b.ReportMetric(elections[i].Seconds(), "s/"+f.name+":election")
		}
	}
	b.ReportMetric(0, "ns/op")
}
