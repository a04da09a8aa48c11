package supervisor

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Processes lists the IDs in /proc, or none if that counts in another PID namespace.
func Processes() (pids []int) {
	if seen, _ := os.Readlink("/proc/self"); seen != strconv.Itoa(os.Getpid()) {
		return nil
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// ReadProc returns a file of a process, or nothing if it has gone.
func ReadProc(pid int, file string) string {
	content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + file)
	return string(content)
}

// RoleOf returns the role of a supervisor or guard that holds the lock, and "" for any other process.
func RoleOf(pid int, lock os.FileInfo) Role {
	args := strings.Split(ReadProc(pid, "cmdline"), "\x00")
	if len(args) < 2 || args[0] != Program {
		return ""
	}
	if held, err := os.Stat("/proc/" + strconv.Itoa(pid) + "/fd/" + strconv.Itoa(lockFD)); err != nil || !os.SameFile(held, lock) {
		return ""
	}
	return Role(args[1])
}

// Unfreeze moves a process to the root cgroups, which cannot be frozen, as far as the
// caller may. Under version 1 even SIGKILL waits for that.
func Unfreeze(pid int) {
	roots := map[string][]string{"": {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}, "freezer": {"/sys/fs/cgroup/freezer"}}
	for line := range strings.Lines(ReadProc(pid, "cgroup")) {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) < 3 || fields[2] == "/\n" {
			continue
		}
		for _, root := range roots[fields[1]] {
			if file, err := os.OpenFile(root+"/cgroup.procs", os.O_WRONLY, 0); err == nil {
				_, _ = file.WriteString(strconv.Itoa(pid))
				_ = file.Close()
			}
		}
	}
}

// EachProcess visits the processes that match. A signal to the pidfd cannot reach
// a stranger that has taken the ID since.
func EachProcess(matches func(pid int) bool, visit func(pid, pidfd int)) {
	for _, pid := range Processes() {
		if !matches(pid) {
			continue
		}
		pidfd, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			continue
		}
		if matches(pid) {
			visit(pid, pidfd)
		}
		_ = unix.Close(pidfd)
	}
}
