package nodes

import (
	"context"
	"errors"
	"sync"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// usageCache holds each volume's last measurement, and some earlier ones. A new leader starts with none.
type usageCache struct {
	mu      sync.Mutex
	volumes map[structs.VolumeKey]structs.VolumeUsage
	earlier map[structs.VolumeKey][]UsageSample
}

func newUsageCache() *usageCache {
	return &usageCache{volumes: map[structs.VolumeKey]structs.VolumeUsage{}, earlier: map[structs.VolumeKey][]UsageSample{}}
}

// recordUsage takes a node's word on the volumes that are attached to it, and lets their grow blocks act on that.
func (t *tracker) recordUsage(ctx context.Context, r *wire.UsageRequest) (*wire.Empty, error) {
	if _, err := t.authenticate(r.Identity); err != nil {
		return nil, err
	}
	var failures []error
	for _, usage := range t.keepUsage(r) {
		if grow := (&state.GrowVolume{Volume: usage.Volume, Used: usage.UsedBytes, Total: usage.TotalBytes}); grow.Matters(t.Snapshot(), t.Now()) {
			_, err := t.Commit(ctx, grow)
			failures = append(failures, err)
		}
	}
	return nil, errors.Join(failures...)
}

func (t *tracker) keepUsage(r *wire.UsageRequest) (kept []structs.VolumeUsage) {
	t.usage.mu.Lock()
	defer t.usage.mu.Unlock()
	snap := t.Snapshot()
	for _, usage := range r.Volumes {
		if snap.Attachment(usage.Volume, r.Identity.Node) != nil {
			usage.At = t.Now()
			t.usage.volumes[usage.Volume], kept = usage, append(kept, usage)
			if usage.TotalBytes > 0 {
				t.usage.earlier[usage.Volume] = withSample(t.usage.earlier[usage.Volume], UsageSample{usage.At, usage.UsedBytes, usage.TotalBytes})
			}
		}
	}
	return kept
}

func (u *usageCache) prune(changes *state.Changes) {
	for _, c := range changes.Volumes {
		if c.After == nil {
			u.mu.Lock()
			delete(u.volumes, c.Before.Key())
			delete(u.earlier, c.Before.Key())
			u.mu.Unlock()
		}
	}
}

// Usage returns what a node last measured on the volume. Only the leader knows.
func (s *Service) Usage(volume structs.VolumeKey) (structs.VolumeUsage, bool) {
	t := s.tracker.Load()
	if t == nil {
		return structs.VolumeUsage{}, false
	}
	t.usage.mu.Lock()
	defer t.usage.mu.Unlock()
	usage, known := t.usage.volumes[volume]
	return usage, known
}
