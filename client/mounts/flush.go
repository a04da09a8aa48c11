package mounts

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pannier-io/pannier/structs"
)

// Flush returns nil once all that has been written to the allocation's volumes is on their disks.
func (m *Manager) Flush(ctx context.Context, alloc structs.AllocID) error {
	flush := m.config.Flush
	if flush == nil {
		// Even a local disk may take long, and nothing can cut the call short.
		flush = func(ctx context.Context, path string) error {
			return m.helper.run(ctx, Call{Kind: callFlush, Path: path})
		}
	}
	targets := m.Targets(alloc)
	failures := make([]error, 0, len(targets))
	var flushing sync.WaitGroup
	for volume, path := range targets {
		failures = append(failures, nil)
		failure := &failures[len(failures)-1]
		flushing.Go(func() {
			if err := flush(ctx, path); err != nil {
				*failure = fmt.Errorf("sync volume %q: %w", volume.ID, err)
			}
		})
	}
	flushing.Wait()
	return errors.Join(failures...)
}
