package builtin

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/internal/testenv"
)

// deaf ignores the kill signal, and has a child in a session of its own.
const deaf = `trap '' TERM; setsid sleep 60 & ` + forever

var supervisorRoles = []supervisor.Role{supervisor.RoleProcess, "docker"}

func (f *fixture) signalSupervisors(signal unix.Signal, roles ...supervisor.Role) {
	pids := f.supervisors(roles...)
	must.SliceNotEmpty(f, pids)
	for _, pid := range pids {
		must.NoError(f, unix.Kill(pid, signal))
	}
}

// freezers are the two versions of cgroups, by the type of their file system.
var freezers = map[string]struct{ option, file, frozen, thawed string }{
	"cgroup":  {"rw,freezer", "freezer.state", "FROZEN", "THAWED"},
	"cgroup2": {"", "cgroup.freeze", "1", "0"},
}

// freezeSupervisor moves it to a frozen cgroup of the version given or, if the machine lacks that, of the other.
func (f *fixture) freezeSupervisor(version string) {
	testenv.RequireRoot(f)
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		freezer, known := freezers[m.FSType]
		return !known || freezer.option != "" && m.VFSOptions != freezer.option, false
	})
	must.NoError(f, err)
	if len(mounts) == 0 {
		testenv.Skip(f, "needs a cgroup freezer")
	}
	chosen := mounts[0]
	for _, mount := range mounts {
		if mount.FSType == version {
			chosen = mount
		}
	}
	group, err := os.MkdirTemp(chosen.Mountpoint, "pannier-test-")
	must.NoError(f, err)
	freezer := freezers[chosen.FSType]
	f.Cleanup(func() {
		f.write(filepath.Join(group, freezer.file), freezer.thawed)
		for _, pid := range f.supervisors(supervisorRoles...) {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		f.await(func() bool { return os.Remove(group) == nil })
	})
	f.write(filepath.Join(group, freezer.file), freezer.frozen)
	f.write(filepath.Join(group, "cgroup.procs"), strconv.Itoa(f.supervisors(supervisorRoles...)[0]))
	// A process freezes only once it has run.
	f.await(func() bool {
		state, _ := os.ReadFile(filepath.Join(group, "freezer.state"))
		events, _ := os.ReadFile(filepath.Join(group, "cgroup.events"))
		return string(state) == "FROZEN\n" || string(events) == "populated 1\nfrozen 1\n"
	})
}

func eachFreezer(t *testing.T, test func(f *fixture, version string)) {
	t.Parallel()
	for version := range freezers {
		t.Run(version, func(t *testing.T) { eachDriver(t, func(f *fixture) { test(f, version) }) })
	}
}

// awaitNoProcess calls nothing of the driver's, as when the agent is dead.
func (f *fixture) awaitNoProcess() {
	f.Helper()
	f.await(func() bool { return len(f.taskProcesses()) == 0 })
}

func TestALeaseThatIsCutEndsInOrderAtItsNewDeadline(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.launchLeased(`trap 'exit 3' TERM; ` + forever)
		task := f.adopt()
		must.NoError(f, task.RenewLease(f.Context(), drivers.Now().Add(time.Hour)))
		must.NoError(f, task.CutLease(f.Context(), drivers.Now().Add(time.Minute)))
		must.NoError(f, task.CutLease(f.Context(), drivers.Now()))
		exit := f.wait(task)
		must.Eq(f, drivers.Exit{Code: 3, LeaseExpired: true, At: exit.At}, exit)
	}, "raw_exec")
}

func TestStoppedSupervisorWakesToEndItsLease(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.launchLeased(`trap 'exit 3' TERM; setsid sleep 60 & ` + forever)
		f.signalSupervisors(unix.SIGSTOP, anyRole...)
		f.awaitNoProcess()
		task := f.adopt()
		exit := f.wait(task)
		must.Eq(f, drivers.Exit{Code: 3, LeaseExpired: true, At: exit.At}, exit)
	})
}

func TestSupervisorStoppedWithinTheKillTimeoutWakesAgain(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.spec.KillTimeout = 2 * time.Second
		f.launchLeased(`trap 'echo asked' TERM; ` + forever)
		f.awaitOutput("asked\n")
		f.signalSupervisors(unix.SIGSTOP, anyRole...)
		f.awaitNoProcess()
	}, "exec")
}

func TestGuardAllowsForATasksTurnAndThenKillsAsRoot(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		const limit = 2 * supervisor.KillGrace
		f.spec.KillTimeout, f.spec.LeaseOrder.Limit = 50*time.Millisecond, limit
		deadline := f.launchLeased(deaf)
		f.freezeSupervisor("cgroup2")
		f.awaitNoProcess()
		must.GreaterEq(f, deadline.Add(limit), drivers.Now())
	})
}

func TestGuardEndsTheLeaseOfAFrozenSupervisor(t *testing.T) {
	eachFreezer(t, func(f *fixture, version string) {
		f.spec.KillTimeout = 50 * time.Millisecond
		deadline := f.launchLeased(deaf)
		f.freezeSupervisor(version)
		f.awaitNoProcess()
		must.GreaterEq(f, deadline, drivers.Now())
		must.True(f, f.wait(f.adopt()).LeaseExpired)
	})
}

func TestLeasedTaskDiesWithItsSupervisor(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.launchLeased(deaf)
		f.killSupervisors(supervisorRoles...)
		f.awaitNoProcess()
		must.True(f, f.wait(f.adopt()).Lost)
	})
}

// A container of Podman's does not, which is why its lease is no fence by itself.
func TestTaskDiesWithSupervisorAndGuardTogether(t *testing.T) {
	eachOf(t, func(f *fixture) {
		if f.name == "raw_exec" {
			f.start(forever) // it has a guard with no lease, but the kernel kills only its process group
		} else {
			f.launchLeased(deaf)
		}
		f.killSupervisors(anyRole...)
		f.awaitNoProcess()
		must.True(f, f.wait(f.adopt()).Lost)
	}, "raw_exec", "exec", "docker")
}

func TestGuardKillsAContainerWithoutTheDaemon(t *testing.T) {
	eachOf(t, func(f *fixture) {
		// The supervisor never learns the process, so nothing is tied to it.
		var down atomic.Bool
		defer down.Store(false)
		f.proxyDaemon(func(w http.ResponseWriter, r *http.Request) bool {
			refuse := down.Load() || filepath.Base(r.URL.Path) == "json" && strings.Contains(r.URL.Path, "/containers/")
			if refuse {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			return refuse
		})
		f.launchLeased(deaf)
		down.Store(true)
		f.killSupervisors("docker")
		f.awaitNoProcess()
	}, "docker")
}

func TestRenewedLeaseOutlastsTheGuardsFirstDeadline(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.spec.KillTimeout = 0
		deadline := f.launchLeased(forever)
		must.NoError(f, f.adopt().RenewLease(f.Context(), deadline.Add(time.Hour)))
		f.await(func() bool { return drivers.Now() > deadline.Add(supervisor.KillGrace*3/2) })
		must.SliceNotEmpty(f, f.taskProcesses())
	})
}

func TestAgentWakesAStoppedSupervisor(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.spec.Leased = true
		task := f.prepare(`trap 'exit 3' TERM; ` + forever)
		f.signalSupervisors(unix.SIGSTOP, anyRole...)
		must.NoError(f, task.Launch(f.Context(), drivers.Now().Add(time.Hour)))
		f.awaitOutput("ready\n")

		f.signalSupervisors(unix.SIGSTOP, anyRole...)
		task = f.adopt()
		must.NoError(f, task.RenewLease(f.Context(), drivers.Now().Add(2*time.Hour)))
		must.NoError(f, task.Stop(f.Context()))
		must.Eq(f, 3, f.wait(task).Code)
	})
}

func TestAgentKillsTheTaskOfAFrozenSupervisor(t *testing.T) {
	eachFreezer(t, func(f *fixture, version string) {
		f.start(deaf)
		f.freezeSupervisor(version)
		task := f.adopt()
		must.NoError(f, task.Kill(f.Context()))
		f.awaitNoProcess()
		must.True(f, f.wait(task).Lost)
	})
}

func TestALeasesLimitCutsALongKillTimeout(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.spec.KillTimeout, f.spec.LeaseOrder.Limit = time.Hour, 500*time.Millisecond
		deadline := f.launchLeased(deaf)
		f.awaitNoProcess()
		must.GreaterEq(f, deadline.Add(f.spec.LeaseOrder.Limit), drivers.Now())
		must.True(f, f.wait(f.adopt()).LeaseExpired)
	})
}

func TestGuardGoesByALeasesLimitAndNotALongKillTimeoutAsRoot(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.spec.KillTimeout, f.spec.LeaseOrder.Limit = time.Hour, 50*time.Millisecond
		f.launchLeased(deaf)
		f.freezeSupervisor("cgroup2")
		f.awaitNoProcess()
	})
}
