package nodes

import (
	"maps"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
)

const (
	maxSamples = 60
	sampleLife = 30 * 24 * time.Hour
)

// UsageSample is how full a volume was.
type UsageSample struct {
	At                    time.Time
	UsedBytes, TotalBytes int64
}

// withSample keeps the samples evenly spread: when they are too many, the one goes whose neighbours are closest.
func withSample(samples []UsageSample, next UsageSample) []UsageSample {
	samples = slices.DeleteFunc(append(samples, next), func(s UsageSample) bool { return next.At.Sub(s.At) > sampleLife })
	if len(samples) <= maxSamples {
		return samples
	}
	gapWithout := func(i int) time.Duration { return samples[i+1].At.Sub(samples[i-1].At) }
	least := 1
	for i := 2; i < len(samples)-1; i++ {
		if gapWithout(i) < gapWithout(least) {
			least = i
		}
	}
	return slices.Delete(samples, least, least+1)
}

// UsageHistory returns the oldest first. Only the leader has any, and only from its own term.
func (s *Service) UsageHistory(volume structs.VolumeKey) []UsageSample {
	t := s.tracker.Load()
	if t == nil {
		return nil
	}
	t.usage.mu.Lock()
	defer t.usage.mu.Unlock()
	return slices.Clone(t.usage.earlier[volume])
}

// AllUsage returns the last measurement of each volume that has one.
func (s *Service) AllUsage() []structs.VolumeUsage {
	t := s.tracker.Load()
	if t == nil {
		return nil
	}
	t.usage.mu.Lock()
	defer t.usage.mu.Unlock()
	return slices.Collect(maps.Values(t.usage.volumes))
}
