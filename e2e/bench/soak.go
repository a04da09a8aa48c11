//go:build linux

package main

import (
	"fmt"
	"time"
)

// soak cycles the same volumes over and over, and looks at the leader after each fifth of that.
func (r *rig) soak(cycles int) error {
	if err := inOrder(func() error { return r.fleet.grow(r.ctx, smallestSize/volumesPerNode) }, r.registerLoad); err != nil {
		return err
	}
	const stages = 5
	total := 0
	for stage := 1; stage <= stages; stage++ {
		done, err := r.load(func(done int) bool { return total+done >= cycles*stage/stages })
		if err != nil {
			return err
		}
		total += done
		pause(r.ctx, 12*time.Second) // the last allocations reach their threshold, and are collected
		now, err := r.readLive()
		if err != nil {
			return err
		}
		r.results.addColumn(fmt.Sprint(total, " cycles"))
		r.results.set("heap, MB", now.heap/1e6)
		r.results.set("goroutines", now.goroutines)
		r.results.set("data folder, MB", float64(folderSize(r.leader.Dir))/1e6)
	}
	return nil
}
