package builtin

import (
	"os"
	"os/exec"
	"os/signal"
	"os/user"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/logs"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/internal/testenv"
)

const asOddAgent = "PANNIER_TEST_AS_ODD_AGENT"

// startOddly changes this process, and its calling thread, in each way that a child could inherit.
func startOddly(t *testing.T) {
	runtime.LockOSThread()
	unix.Umask(0o077)
	signal.Ignore(unix.SIGHUP, unix.SIGTSTP, unix.SIGTTOU)
	var first unix.CPUSet
	first.Set(0)
	_ = unix.SchedSetaffinity(0, &first) // the machine may not offer it
	for _, err := range []error{
		unix.PthreadSigmask(unix.SIG_BLOCK, &unix.Sigset_t{Val: [16]uint64{1 << (unix.SIGUSR1 - 1)}}, nil),
		unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_BATCH, Nice: 1}, 0),
		unix.Prctl(unix.PR_SET_TIMERSLACK, 77, 0, 0, 0),
		syscall.Setgroups([]int{4242}),
		os.WriteFile("/proc/self/oom_score_adj", []byte("437"), 0),
	} {
		must.NoError(t, err)
	}
	for resource, soft := range map[int]uint64{unix.RLIMIT_NOFILE: 200, unix.RLIMIT_FSIZE: 1 << 30, unix.RLIMIT_STACK: 4 << 20} {
		var limit unix.Rlimit
		must.NoError(t, unix.Getrlimit(resource, &limit))
		must.NoError(t, unix.Setrlimit(resource, &unix.Rlimit{Cur: soft, Max: limit.Max}))
	}
}

func TestTaskGetsNothingFromHowTheAgentWasStartedAsRoot(t *testing.T) {
	testenv.RequireRoot(t)
	if os.Getenv(asOddAgent) == "" {
		t.Parallel()
		child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run", "^"+t.Name()+"$")
		child.Env = append(os.Environ(), asOddAgent+"=1")
		output, err := child.CombinedOutput()
		must.NoError(t, err, must.Sprint(string(output)))
		return
	}
	// A shell clears its mask, so this is read without one.
	const report = `umask; id -G; ulimit -a; cat /proc/self/oom_score_adj /proc/self/timerslack_ns; cut -d' ' -f19,41 /proc/self/stat`
	status := []string{"grep", "-E", "^(SigBlk|SigIgn|Cpus_allowed):", "/proc/self/status"}
	observe := func(name string) (string, *fixture) {
		f := newFixture(t, name)
		task := f.start(report + "; " + forever)
		command := f.open(task, false, status)
		_, err := command.end()
		must.NoError(t, err)
		return f.output(logs.Stdout) + f.exec(task, report) + command.screen.String(), f
	}
	usual := map[string]string{}
	for _, name := range []string{"exec", "raw_exec"} {
		usual[name], _ = observe(name)
		must.StrContains(t, usual[name], "SigIgn:\t0000000000000000")
	}
	startOddly(t)
	for name, want := range usual {
		got, f := observe(name)
		must.Eq(t, want, got)
		must.Eq(t, "437\n", supervisor.ReadProc(f.supervisors(supervisor.RoleProcess)[0], "oom_score_adj"))
	}
}

func TestTaskHasItsUsersHome(t *testing.T) {
	own, err := user.LookupId(strconv.Itoa(os.Geteuid()))
	if err != nil {
		testenv.Skip(t, "needs a known user: %v", err)
	}
	all := New(drivers.Config{})
	login := func(driver, user string) map[string]string {
		return all[driver].(drivers.HostUsers).LoginVariables(user)
	}
	must.Eq(t, map[string]string{"HOME": own.HomeDir, "USER": own.Username, "LOGNAME": own.Username}, login("exec", own.Uid+":7"))
	must.Eq(t, "/", login("raw_exec", "4242424")["HOME"])
	must.Eq(t, login("exec", "65534"), login("exec", ""))
}
