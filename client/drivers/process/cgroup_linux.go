package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
	"github.com/pannier-io/pannier/client/supervisor"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// cgroupFile lists a task's groups, one a line, as the next agent may have other parents.
	cgroupFile = "cgroups"
)

// cgroupParents are the folders in which tasks' groups are made. Version 2 has one for both.
type cgroupParents struct {
	unified     bool
	cpu, memory string
	// freezer is for version 1, and is empty if there is none to be had.
	freezer string
}

var findCgroupParents = sync.OnceValues(func() (parents cgroupParents, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(cgroupRoot, &stat); err != nil {
		return parents, fmt.Errorf("%s: %w", cgroupRoot, err)
	}
	if stat.Type == unix.CGROUP2_SUPER_MAGIC {
		slice := filepath.Join(cgroupRoot, "pannier.slice")
		return cgroupParents{unified: true, cpu: slice, memory: slice}, makeSlice(slice)
	}
	// Below the agent's own groups, so that a limit on the agent covers its tasks.
	if parents.cpu, err = writableOwnCgroup("cpu"); err == nil {
		parents.memory, err = writableOwnCgroup("memory")
	}
	parents.freezer, _ = writableOwnCgroup("freezer") // signals will do
	return parents, err
})

func writableOwnCgroup(controller string) (string, error) {
	dir, err := cgroups.GetOwnCgroupPath(controller)
	if err == nil {
		err = unix.Access(dir, unix.W_OK)
	}
	if err != nil {
		return "", fmt.Errorf("cannot make %s cgroups: %w", controller, err)
	}
	return dir, nil
}

func makeSlice(slice string) error {
	enable := func(dir string) error { return cgroups.WriteFile(dir, "cgroup.subtree_control", "+cpu +memory") }
	if err := enable(filepath.Dir(slice)); err != nil {
		return fmt.Errorf("cannot make cgroups: %w", err)
	}
	if err := os.MkdirAll(slice, 0o755); err != nil {
		return fmt.Errorf("cannot make cgroups: %w", err)
	}
	return enable(slice)
}

func canLimit() error {
	_, err := findCgroupParents()
	return err
}

// cgroupSetting is a value for a file of a group.
type cgroupSetting struct {
	dir, file string
	value     int64
}

// plan returns a task's groups and what to write in them, in order.
func (p cgroupParents) plan(name string, limits drivers.Limits) (group supervisor.Cgroup, settings []cgroupSetting) {
	cpu, memory := filepath.Join(p.cpu, name), filepath.Join(p.memory, name)
	limit, reservation := limits.MemoryBytes()
	shares := limits.CPUShares()
	add := func(wanted bool, dir, file string, value int64) {
		if wanted {
			settings = append(settings, cgroupSetting{dir, file, value})
		}
	}
	if p.unified {
		add(shares > 0, cpu, "cpu.weight", int64(cgroups.ConvertCPUSharesToCgroupV2Value(uint64(shares))))
		add(limit > 0, memory, "memory.max", limit)
		add(limit > 0, memory, "memory.swap.max", 0)
		add(reservation > 0, memory, "memory.low", reservation)
		return supervisor.Cgroup{V2: memory}, settings
	}
	add(shares > 0, cpu, "cpu.shares", shares)
	add(limit > 0, memory, "memory.limit_in_bytes", limit)
	add(limit > 0, memory, "memory.memsw.limit_in_bytes", limit)
	add(reservation > 0, memory, "memory.soft_limit_in_bytes", reservation)
	if group.V1 = []string{cpu, memory}; p.freezer != "" {
		group.Freezer = filepath.Join(p.freezer, name)
		group.V1 = append(group.V1, group.Freezer)
	}
	return group, settings
}

// cgroup is the control groups of the task in a state folder, if it has any.
type cgroup struct{ stateDir string }

func (c cgroup) name() string { return "pannier-" + supervised.Key(c.stateDir) }

func (c cgroup) record() string { return filepath.Join(c.stateDir, cgroupFile) }

func (c cgroup) dirs() []string {
	list, _ := os.ReadFile(c.record()) // no record, no groups
	return strings.FieldsFunc(string(list), func(r rune) bool { return r == '\n' })
}

// create makes nothing where the agent cannot, which the fingerprint reports.
func (c cgroup) create(limits drivers.Limits) (supervisor.Cgroup, error) {
	parents, err := findCgroupParents()
	if err != nil {
		return supervisor.Cgroup{}, nil
	}
	group, settings := parents.plan(c.name(), limits)
	dirs := group.V1
	if group.V2 != "" {
		dirs = []string{group.V2}
	}
	err = errors.Join(os.MkdirAll(c.stateDir, 0o700), os.WriteFile(c.record(), []byte(strings.Join(dirs, "\n")), 0o600),
		os.WriteFile(filepath.Join(c.stateDir, supervisor.FreezerFile), []byte(cmp.Or(group.V2, group.Freezer)), 0o600))
	if err != nil {
		return group, err
	}
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return group, err
		}
	}
	for _, s := range settings {
		// A kernel that does not count swap has no file for it.
		if err := cgroups.WriteFile(s.dir, s.file, strconv.FormatInt(s.value, 10)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return group, fmt.Errorf("limit the task: %w", err)
		}
	}
	if limits.Cores == nil {
		return group, nil
	}
	cpuset, err := c.setCores(limits.Cores)
	if !parents.unified {
		group.V1 = append(group.V1, cpuset)
	}
	return group, err
}

func (c cgroup) kill(context.Context) error {
	for _, dir := range c.dirs() {
		killAllIn(dir)
	}
	return nil
}

// empty kills what a lost supervisor left, and waits until it is gone.
func (c cgroup) empty(ctx context.Context) error {
	for _, dir := range c.dirs() {
		for killAllIn(dir) {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(5 * time.Millisecond):
			}
		}
	}
	return nil
}

func killAllIn(dir string) (found bool) {
	pids, _ := cgroups.GetAllPids(dir) // a group that is gone is empty
	for _, pid := range pids {
		if pid > 0 { // a process of another PID namespace shows as 0
			found = true
			_ = unix.Kill(pid, unix.SIGKILL) // it may be dead already
		}
	}
	return found
}

func (c cgroup) ranOutOfMemory() bool {
	for _, dir := range c.dirs() {
		for _, file := range []string{"memory.events", "memory.oom_control"} {
			if kills, _ := fscommon.GetValueByKey(dir, file, "oom_kill"); kills > 0 {
				return true
			}
		}
	}
	return false
}

func (c cgroup) remove(ctx context.Context) error {
	if err := c.empty(ctx); err != nil {
		return err
	}
	for _, dir := range c.dirs() {
		if err := cgroups.RemovePath(dir); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(filepath.Join(c.stateDir, supervisor.FreezerFile)), os.RemoveAll(c.record()))
}
