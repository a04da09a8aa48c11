package process

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/supervisor"
)

// A machine has one version, so the tests that run tasks cover only that one.
func TestLimitsInBothCgroupVersions(t *testing.T) {
	limits := drivers.Limits{CPU: 1024, MemoryMB: 1, MemoryMaxMB: 2}
	written := func(settings []cgroupSetting) map[string]int64 {
		files := map[string]int64{}
		for _, s := range settings {
			files[s.dir+"/"+s.file] = s.value
		}
		return files
	}

	group, settings := cgroupParents{unified: true, cpu: "/u", memory: "/u"}.plan("t", limits)
	must.Eq(t, supervisor.Cgroup{V2: "/u/t"}, group)
	must.Eq(t, map[string]int64{
		"/u/t/cpu.weight": 100, "/u/t/memory.max": 2 << 20, "/u/t/memory.swap.max": 0, "/u/t/memory.low": 1 << 20,
	}, written(settings))

	v1 := cgroupParents{cpu: "/c", memory: "/m"}
	group, settings = v1.plan("t", limits)
	must.Eq(t, supervisor.Cgroup{V1: []string{"/c/t", "/m/t"}}, group)
	must.Eq(t, map[string]int64{
		"/c/t/cpu.shares": 1024, "/m/t/memory.limit_in_bytes": 2 << 20,
		"/m/t/memory.memsw.limit_in_bytes": 2 << 20, "/m/t/memory.soft_limit_in_bytes": 1 << 20,
	}, written(settings))

	_, settings = v1.plan("t", drivers.Limits{})
	must.SliceEmpty(t, settings)
}
