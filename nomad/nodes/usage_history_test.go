package nodes

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"
)

func TestFewSamplesCoverTheLastMonthEvenly(t *testing.T) {
	var samples []UsageSample
	now := time.Unix(0, 0)
	for range 40 * 24 * 12 {
		now = now.Add(5 * time.Minute)
		samples = withSample(samples, UsageSample{At: now})
	}
	must.Between(t, maxSamples-1, len(samples), maxSamples)
	must.Eq(t, now, samples[len(samples)-1].At)
	must.Between(t, sampleLife*9/10, now.Sub(samples[0].At), sampleLife)
	for i, sample := range samples[1:] {
		must.Less(t, 3*sampleLife/maxSamples, sample.At.Sub(samples[i].At))
	}
}
