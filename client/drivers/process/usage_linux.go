package process

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
	"github.com/prometheus/procfs"

	"github.com/pannier-io/pannier/client/drivers"
)

// tick is the unit of the times in /proc.
const tick = 10 * time.Millisecond

// Usage adds up the task's processes, each of which answers for the children that it has waited for. Memory is the cgroup's, if there is one.
func (t *task) Usage(context.Context) (u drivers.Usage, _ error) {
	dirs := t.group.dirs()
	pids, err := t.pids(dirs)
	for _, pid := range pids {
		p, gone := procfs.NewProc(pid)
		if gone != nil {
			continue
		}
		// One that has just ended reads as zero.
		stat, _ := p.Stat()
		io, _ := p.IO()
		u.UserCPU += time.Duration(int(stat.UTime)+stat.CUTime) * tick
		u.SystemCPU += time.Duration(int(stat.STime)+stat.CSTime) * tick
		u.RSS += uint64(stat.ResidentMemory())
		u.ReadBytes, u.WrittenBytes = u.ReadBytes+io.ReadBytes, u.WrittenBytes+io.WriteBytes
	}
	if len(pids) == 0 {
		return u, cmp.Or(err, drivers.ErrNotRunning)
	}
	u.Memory = u.RSS
	for _, dir := range dirs {
		addMemory(&u, dir)
	}
	return u, nil
}

func (t *task) pids(dirs []string) ([]int, error) {
	if len(dirs) > 0 {
		return cgroups.GetAllPids(dirs[0])
	}
	all, err := procfs.AllProcs()
	children := map[int][]int{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], p.PID)
		}
	}
	helpers := t.Supervisors()
	family := slices.Clone(helpers)
	for i := 0; i < len(family); i++ {
		family = append(family, slices.DeleteFunc(children[family[i]], func(pid int) bool { return slices.Contains(helpers, pid) })...)
	}
	return family[len(helpers):], err
}

// addMemory takes the files of either version, and leaves the usage alone if the group has none.
func addMemory(u *drivers.Usage, dir string) {
	stat := func(key string) uint64 { value, _ := fscommon.GetValueByKey(dir, "memory.stat", key); return value }
	if used, err := fscommon.GetCgroupParamUint(dir, "memory.current"); err == nil {
		u.Memory, u.RSS, u.Cache = used, stat("anon"), stat("file")
		u.Swap, _ = fscommon.GetCgroupParamUint(dir, "memory.swap.current") // a kernel may not count it
	} else if used, err := fscommon.GetCgroupParamUint(dir, "memory.usage_in_bytes"); err == nil {
		u.Memory, u.RSS, u.Cache, u.Swap = used, stat("total_rss"), stat("total_cache"), stat("total_swap")
	}
}
