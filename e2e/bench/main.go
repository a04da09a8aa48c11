//go:build linux

package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/internal/sandbox"
)

type options struct {
	binary, profiles string
	sizes            []int
	cycles           int
	tasks            bool
	// nodes is zero to have them grow with the volumes.
	nodes int
	// largest is zero to skip the growth to it.
	largest int
	// only is empty for every measurement.
	only []string
	// databaseMiB is zero to skip all that runs PostgreSQL. Backups are measured on each file system of folders.
	databaseMiB int
	folders     []string
	// ofDatabase, unless it is empty, names the only measurements to make.
	ofDatabase []string
}

func (o *options) wants(measurement string) bool {
	return len(o.only) == 0 || slices.Contains(o.only, measurement)
}

func (o *options) setOnly(list string) error {
	known := []string{idleMeasurement, deletionMeasurement}
	for _, m := range measurements {
		known = append(known, m.name)
	}
	o.only = strings.Split(list, ",")
	for _, name := range o.only {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

func main() {
	cluster.RunIfHost()

	o := options{sizes: []int{100000}, folders: []string{"xfs", "ext4"}}
	flag.StringVar(&o.binary, "bin", "bin/pannier", "the binary to measure")
	flag.StringVar(&o.profiles, "profiles", "", "a folder for the leader's CPU and heap profiles")
	flag.IntVar(&o.cycles, "cycles", 50000, "attach and release cycles in the soak; 0 skips it")
	flag.BoolVar(&o.tasks, "tasks", true, "measure real clients with idle tasks")
	flag.IntVar(&o.nodes, "nodes", 0, "simulated nodes at every size (default one for every 50 volumes, up to 2000)")
	flag.Func("sizes", "numbers of volumes, with commas; empty skips them (default 100000)", o.setSizes)
	flag.Func("only", "the measurements to make at each size, with commas (default all)", o.setOnly)
	flag.IntVar(&o.largest, "largest", 1000000, "the volumes that a cluster of 1000 is grown to; 0 skips that")
	flag.IntVar(&o.databaseMiB, "database", 2048, "MiB of PostgreSQL to back up, restore and move, which needs root; 0 skips that")
	flag.Func("folders", "the file systems on which to back it up, with commas (default xfs,ext4)", func(list string) error { o.folders = strings.Split(list, ","); return nil })
	for _, m := range databaseMeasurements {
		flag.BoolFunc(m.name, "measure "+m.what+", and nothing that is not named so", func(string) error { o.ofDatabase = append(o.ofDatabase, m.name); return nil })
	}
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (o *options) setSizes(list string) error {
	o.sizes = nil
	for _, text := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) {
		size, err := strconv.Atoi(text)
		if err != nil || size < smallestSize {
			return fmt.Errorf("%q is not a number of at least %d", text, smallestSize)
		}
		o.sizes = append(o.sizes, size)
	}
	return nil
}

func run(o options) (err error) {
	if o.largest != 0 && o.largest <= smallestSize {
		return fmt.Errorf("-largest must be 0, or more than %d", smallestSize)
	}
	if err := sandbox.Enter(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if o.binary, err = filepath.Abs(o.binary); err != nil {
		return err
	}
	if len(o.ofDatabase) > 0 && o.databaseMiB <= 0 {
		return fmt.Errorf("-%s needs a -database of 1 MiB or more", o.ofDatabase[0])
	}
	if o.databaseMiB > 0 {
		if err := measureDatabase(ctx, o); err != nil || len(o.ofDatabase) > 0 {
			return err
		}
	}
	var scale, tasks, soak table
	for _, size := range o.sizes {
		scale.addColumn(fmt.Sprint(size, " volumes"))
		if err := withRig(ctx, o, &scale, func(r *rig) error { return r.measureScale(size) }); err != nil {
			return err
		}
	}
	scale.print(os.Stdout)
	if o.tasks {
		if err := withLocalPlugin(ctx, o, func(c *cluster.Cluster) error { return idleTasks(ctx, o, c, &tasks) }); err != nil {
			return err
		}
		tasks.print(os.Stdout)
	}
	if err := compare(ctx, o); err != nil {
		return err
	}
	if o.cycles > 0 {
		err = withRig(ctx, o, &soak, func(r *rig) error { return r.soak(o.cycles) })
		soak.print(os.Stdout)
	}
	return err
}
