package supervisor

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// signalFreezer is the Freezer of a task that has no cgroup. The supervisor adopts the task's
// orphans, so its descendants are the whole task.
type signalFreezer struct {
	// stopped leaves out those that the task had stopped itself.
	stopped []int
}

func (f *signalFreezer) Freeze() error {
	for _, pid := range descendants() {
		if runs(pid) && unix.Kill(pid, unix.SIGSTOP) == nil && !slices.Contains(f.stopped, pid) {
			f.stopped = append(f.stopped, pid)
		}
	}
	return nil
}

// Frozen looks twice, as one may have forked just before it stopped.
func (*signalFreezer) Frozen() bool {
	all := descendants()
	return !slices.ContainsFunc(all, runs) && slices.Equal(all, descendants())
}

// Thaw starts with the children, so that no parent finds one stopped.
func (f *signalFreezer) Thaw() error {
	for _, pid := range slices.Backward(f.stopped) {
		_ = unix.Kill(pid, unix.SIGCONT) // it may have been killed
	}
	f.stopped = nil
	return nil
}

// descendants lists those of this process, parents first.
func descendants() []int {
	children := map[int][]int{}
	for _, pid := range Processes() {
		_, parent := readStat(pid, "stat")
		children[parent] = append(children[parent], pid)
	}
	found := []int{os.Getpid()}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i])
	}
	return found[1:]
}

// runs reports whether any thread of the process is neither stopped nor dead.
func runs(pid int) bool {
	threads, _ := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/task") // it may have gone
	return slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		state, _ := readStat(pid, "task/"+thread.Name()+"/stat")
		return !strings.Contains("TtZX", state)
	})
}

// readStat returns nothing for a process that has gone.
func readStat(pid int, file string) (state string, parent int) {
	stat := ReadProc(pid, file)
	// The name before the fields may hold anything.
	if fields := strings.SplitN(stat[strings.LastIndexByte(stat, ')')+1:], " ", 4); len(fields) == 4 {
		parent, _ = strconv.Atoi(fields[2])
		return fields[1], parent
	}
	return "", 0
}
