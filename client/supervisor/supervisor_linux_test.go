package supervisor

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/testenv"
)

// Whole supervisors are tested through the drivers, in package builtin.

func TestLeaseThatHasPassedStaysPassed(t *testing.T) {
	var l lease
	must.NoError(t, l.begin(10, func(time.Duration) error { return nil }))
	must.NoError(t, l.renew(9, 20))
	must.NoError(t, l.renew(9, 15))
	must.False(t, l.expired(19))
	// Nobody has noticed the deadline yet, as when the machine was suspended.
	must.ErrorIs(t, l.renew(20, 100), errLeaseExpired)
	must.ErrorIs(t, l.renew(19, 100), errLeaseExpired)
	must.True(t, l.settle(19))
}

func TestRenewalStartsNoLease(t *testing.T) {
	var l lease
	must.NoError(t, l.renew(1, 5))
	must.False(t, l.expired(100))
}

func TestLeaseCannotExpireAfterItsTaskEnded(t *testing.T) {
	var l lease
	must.NoError(t, l.begin(10, func(time.Duration) error { return nil }))
	must.False(t, l.settle(9))
	must.False(t, l.expired(11))
}

func TestTaskIsBornInItsUnifiedCgroup(t *testing.T) {
	testenv.RequireRoot(t)
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2"))
	must.NoError(t, err)
	if len(mounts) == 0 {
		testenv.Skip(t, "needs cgroup2 mounted")
	}
	group, err := os.MkdirTemp(mounts[0].Mountpoint, "pannier-test-")
	if err != nil {
		testenv.Skip(t, "needs to make a cgroup: %v", err)
	}
	t.Cleanup(func() { must.NoError(t, os.Remove(group)) })

	forker, err := newForker(Cgroup{V2: group}, false)
	must.NoError(t, err)
	pid, err := forker.fork(testenv.RequireProgram(t, "grep"), []string{"grep", "-q", filepath.Base(group), "/proc/self/cgroup"},
		&syscall.ProcAttr{Sys: &syscall.SysProcAttr{}})
	must.NoError(t, err)
	must.Eq(t, 0, reaper(ignoreExits).until(pid).ExitStatus())
}
