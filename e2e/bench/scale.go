//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

const (
	smallestSize   = 1000
	volumesPerNode = 50
	maxNodes       = 2000
	fewNodes       = smallestSize / volumesPerNode
	// maxRegistered is how many of a size's volumes come by request. The rest are seeded.
	maxRegistered = 5000
	idleTime      = 20 * time.Second
	// settleTime lets the work of the last writes end.
	settleTime  = 5 * time.Second
	profileTime = 5 * time.Second
	readers     = 1000
	pageSize    = 100
)

// A measurement is one part of the run at a size. Each needs only the volumes and nodes.
type measurement struct {
	name string
	run  func(r *rig, size int) error
}

// idleMeasurement is made before the others.
const idleMeasurement = "idle"

var measurements = []measurement{
	{"cycle", func(r *rig, _ int) error { return r.timeCycle("attach and release, ms") }},
	{"page", (*rig).timePage},
	{"dashboard", func(r *rig, _ int) error { return r.timeDashboard() }},
	{"load", (*rig).sustain},
	{"readers", func(r *rig, _ int) error { return r.addReaders() }},
	{"lost-nodes", func(r *rig, _ int) error { return r.loseNodes() }},
	{"hung-plugin", func(r *rig, _ int) error { return r.hangPlugin() }},
	{"elections", func(r *rig, _ int) error { return r.countElections() }},
	{"failover", func(r *rig, _ int) error { return r.failOver() }},
	{"restart", (*rig).restart},
}

func (r *rig) measureScale(size int) error {
	nodes := cmp.Or(r.options.nodes, min(size/volumesPerNode, maxNodes))
	r.results.set("nodes", float64(nodes))
	return inOrder(
		func() error { return r.fleet.grow(r.ctx, min(nodes, fewNodes)) },
		func() error { return r.fill(0, size) },
		func() error { return r.fleet.grow(r.ctx, nodes-len(r.fleet.nodes)) },
		r.idle,
		func() error { return r.measure(measurements, size) },
	)
}

func (r *rig) measure(list []measurement, size int) error {
	for _, m := range list {
		if r.options.wants(m.name) {
			if err := m.run(r, size); err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
		}
	}
	return nil
}

// fill adds the volumes idle[from] to idle[size-1], and weighs the leader before and after.
func (r *rig) fill(from, size int) error {
	before, err := r.read(r.leader)
	if err != nil {
		return err
	}
	seeded := max(from, size-maxRegistered)
	if seeded > from {
		began := time.Now()
		if err := r.seed("idle", from, seeded, func(*structs.VolumeOrder) {}); err != nil {
			return err
		}
		r.results.set("seeding, and the restart of all servers, s", time.Since(began).Seconds())
		debug.FreeOSMemory() // or this process would collect its copy during a measurement
	}
	profiled, began := r.profileCPU(fmt.Sprint("register-", size), profileTime), time.Now()
	err = r.registerRange("idle", seeded, size)
	r.results.set("registrations a second", float64(size-seeded)/time.Since(began).Seconds())
	if err := errors.Join(err, profiled(), r.findLeader()); err != nil {
		return err
	}
	after, err := r.read(r.leader)
	if err == nil {
		r.results.set("heap of an idle volume, KB", (after.heap-before.heap)/float64(size-from)/1000)
	}
	return err
}

func (r *rig) idle() error {
	if !r.options.wants(idleMeasurement) {
		return nil
	}
	pause(r.ctx, settleTime)
	before, err := cpuOf(r.leader.AgentProc())
	if err != nil {
		return err
	}
	pause(r.ctx, idleTime)
	after, err := cpuOf(r.leader.AgentProc())
	r.results.set("idle leader's CPU, %", 100*float64(after-before)/float64(idleTime))
	return err
}

// timeCycle runs a job on one volume and stops it, until the claim is freed.
func (r *rig) timeCycle(row string) error {
	times, err := timeEach(400, func(int) error {
		if err := r.cycle("idle", 1); err != nil {
			return err
		}
		for query := (api.Query{}); ; {
			v, meta, err := r.api.Volume(r.ctx, "idle[0]", query)
			if err != nil || len(v.Claims) == 0 {
				return err
			}
			query.WaitIndex = meta.Index
		}
	})
	if err == nil {
		r.results.set(row, ms(median(times)))
		r.results.set("slowest "+row, ms(slices.Max(times)))
	}
	return err
}

func (r *rig) timePage(size int) error {
	times, err := timeEach(50, func(int) error {
		page, _, err := r.api.Volumes(r.ctx, api.VolumeFilter{}, api.Query{PerPage: pageSize, NextToken: fmt.Sprintf("default.idle[%d]", size/2)})
		if err == nil && len(page) != pageSize {
			err = fmt.Errorf("a page has %d volumes", len(page))
		}
		return err
	})
	if err == nil {
		r.results.set("a page of 100 volumes, ms", ms(median(times)))
	}
	return err
}

// timeDashboard reads what the dashboard does, each at its worst: a search or a filter that no volume passes.
func (r *rig) timeDashboard() error {
	for _, read := range []struct{ row, path string }{
		{"the dashboard's overview, ms", "overview?"},
		{"its search, ms", "overview/volumes?per_page=50&search=missing&"},
		{"its filter by state, ms", "overview/volumes?per_page=50&state=in-use&"},
	} {
		times, err := timeEach(20, func(int) error {
			_, err := r.get(r.leader, read.path+"namespace=*")
			return err
		})
		if err != nil {
			return err
		}
		r.results.set(read.row, ms(median(times)))
	}
	return nil
}

// addReaders gives one volume a thousand, each a job of its own. Its last hundred take
// turns with another volume's first hundred, so that both meet the same nodes and the same noise.
func (r *rig) addReaders() error {
	const timed = 100
	add := func(source string, i int) error {
		return r.start(fmt.Sprint(source, "-", i), source, 1, structs.MultiNodeReader)
	}
	if err := inOrder(
		func() error { return r.register("crowded", 1) },
		func() error { return r.register("fresh", 1) },
		func() error { return inParallel(readers-timed, func(i int) error { return add("crowded", i) }) },
	); err != nil {
		return err
	}
	times, err := timeEach(2*timed, func(i int) error { return add([]string{"fresh", "crowded"}[i%2], readers+i) })
	if err != nil {
		return err
	}
	var first, last []time.Duration
	for pair := range slices.Chunk(times, 2) {
		first, last = append(first, pair[0]), append(last, pair[1])
	}
	r.results.set("start of readers 1 to 100, ms", ms(median(first)))
	r.results.set("start of readers 901 to 1000, ms", ms(median(last)))
	return nil
}
