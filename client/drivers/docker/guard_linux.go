package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/supervisor"
)

const (
	guardRole = role + "-" + supervisor.RoleGuard
	// startedFile holds the container's ID, from before it is started.
	startedFile = "container-id"
)

func startedContainer(stateDir string) string {
	id, _ := os.ReadFile(filepath.Join(stateDir, startedFile)) // no file, no start
	return string(id)
}

// killContainer is the guard's answer to the death of its supervisor. Only the daemon
// can rule out a start that is under way, or end processes that are out of reach.
func killContainer(config supervisor.GuardConfig) (gone bool) {
	id := startedContainer(config.StateDir)
	if id == "" {
		return true
	}
	killProcesses(id)
	// A daemon that hangs must not hold up the flush. A removal goes on without its caller.
	ctx, cancel := context.WithTimeout(context.Background(), supervisor.KillGrace/2)
	defer cancel()
	var d daemon
	return json.Unmarshal(config.Driver, &d) == nil && d.remove(ctx, id) == nil
}

// killProcesses needs no daemon.
func killProcesses(id string) {
	const idLength = 64
	if len(id) != idLength { // a part of one could be in any cgroup's name
		return
	}
	supervisor.EachProcess(func(pid int) bool { return inContainer(pid, id) }, func(_, pidfd int) {
		_ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0) // it may be dead already
	})
}

func inContainer(pid int, id string) bool {
	return strings.Contains(supervisor.ReadProc(pid, "cgroup"), id)
}

// killSwitchOfShim covers the case that the guard is killed along with the supervisor. The
// kernel will not kill a container's init for us, but it will kill its parent, and
// containerd kills a container whose shim has died. It returns nil if there is no such shim.
func killSwitchOfShim(pid int, id string) *supervisor.KillSwitch {
	_, rest, _ := strings.Cut(supervisor.ReadProc(pid, "status"), "\nPPid:\t")
	number, _, _ := strings.Cut(rest, "\n")
	shim, _ := strconv.Atoi(number) // there is no process 0
	if args := supervisor.ReadProc(shim, "cmdline"); !strings.Contains(args, "containerd-shim") || !strings.Contains(args, id) {
		return nil
	}
	killSwitch, err := supervisor.NewKillSwitch(shim)
	if err != nil {
		fmt.Fprintln(os.Stderr, "tie the container to its supervisor:", err)
		return nil
	}
	return &killSwitch
}
