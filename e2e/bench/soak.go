//go:build linux

package main

import (
	"fmt"
	"time"
)

// soak runs the sustained load for so many cycles, and looks at the servers after each fifth of that.
func (r *rig) soak(cycles int) error {
	if err := inOrder(func() error { return r.fleet.grow(r.ctx, fewNodes) }, r.registerLoad); err != nil {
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
		r.results.addColumn(fmt.Sprint(total, " cycles"))
		if err := r.weighServers(); err != nil {
			return err
		}
	}
	return r.countElections()
}

func (r *rig) weighServers() error {
	for _, server := range r.Servers {
		now, err := r.read(server)
		if err != nil {
			return err
		}
		name := server.Name
		if server == r.leader {
			name += " (leader)"
		}
		r.results.set(name+": heap, MB", now.heap/1e6)
		r.results.set(name+": goroutines", now.goroutines)
		r.results.set(name+": data folder, MB", float64(folderSize(server.Dir))/1e6)
	}
	return nil
}
