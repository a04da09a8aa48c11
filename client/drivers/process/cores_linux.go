package process

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups"

	"github.com/pannier-io/pannier/client/drivers"
)

// setCores returns the group that holds the task to the processors. A task has none until it needs one, as that takes the kernel a while.
func (c cgroup) setCores(cores []int) (dir string, err error) {
	parents, err := findCgroupParents()
	switch {
	case err != nil:
	case parents.unified:
		dir = filepath.Join(parents.cpu, c.name())
		err = cmp.Or(cgroups.WriteFile(cgroupRoot, "cgroup.subtree_control", "+cpuset"), cgroups.WriteFile(parents.cpu, "cgroup.subtree_control", "+cpuset"))
	default:
		dir, err = c.makeCpuset()
	}
	if err == nil {
		err = cgroups.WriteFile(dir, "cpuset.cpus", drivers.CoreList(cores))
	}
	if err != nil {
		return "", fmt.Errorf("hold the task to its processors: %w", err)
	}
	return dir, nil
}

// makeCpuset is for version 1.
func (c cgroup) makeCpuset() (string, error) {
	parent, err := writableOwnCgroup("cpuset")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(parent, c.name())
	if dirs := c.dirs(); !slices.Contains(dirs, dir) {
		if err := os.WriteFile(c.record(), []byte(strings.Join(append(dirs, dir), "\n")), 0o600); err != nil {
			return "", err
		}
	}
	memory, err := cgroups.ReadFile(parent, "cpuset.mems")
	return dir, cmp.Or(err, os.MkdirAll(dir, 0o755), cgroups.WriteFile(dir, "cpuset.mems", memory))
}

// Pin does nothing to a task that has no cgroup.
func (t *task) Pin(_ context.Context, cores []int) error {
	dirs := t.group.dirs()
	if len(dirs) == 0 {
		return nil
	}
	cpuset, err := t.group.setCores(cores)
	// A process that is forked meanwhile may be left behind, so this goes on until it finds no new one.
	for moved, more := map[int]bool{}, cpuset != dirs[0]; more && err == nil; {
		pids, _ := cgroups.GetPids(dirs[0]) // a group that is gone is empty
		inside, _ := cgroups.GetPids(cpuset)
		more = false
		for _, pid := range pids {
			if pid > 0 && !moved[pid] && !slices.Contains(inside, pid) {
				moved[pid], more = true, true
				_ = cgroups.WriteCgroupProc(cpuset, pid) // it may have ended
			}
		}
	}
	return err
}
