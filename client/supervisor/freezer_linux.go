package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Freezer holds all of a task's processes still. One goroutine uses it at a time.
type Freezer interface {
	// Freeze may return before all are still, and may be repeated.
	Freeze() error
	// Frozen reports whether all are still now.
	Frozen() bool
	// Thaw has nothing to do unless the task is frozen, wholly or in part.
	Thaw() error
}

// cgroupVersion names the files of a freezer, and what they hold.
type cgroupVersion struct {
	control, freeze, thaw string
	// status has the line frozen once all are still. asked is 1 from the request on.
	status, frozen, asked string
}

var cgroupVersions = []cgroupVersion{
	{control: "cgroup.freeze", freeze: "1", thaw: "0", status: "cgroup.events", frozen: "frozen 1\n", asked: "cgroup.freeze"},
	{control: "freezer.state", freeze: "FROZEN", thaw: "THAWED", status: "freezer.state", frozen: "FROZEN\n", asked: "freezer.self_freezing"},
}

// CgroupFreezer is the Freezer of a control group. It holds the group's files open, as a sandbox has no path to them.
type CgroupFreezer struct {
	version         cgroupVersion
	control, status *os.File
}

// OpenCgroupFreezer takes the folder of a group of either version.
func OpenCgroupFreezer(dir string) (f *CgroupFreezer, err error) {
	for _, version := range cgroupVersions {
		f = &CgroupFreezer{version: version}
		if f.control, err = os.OpenFile(dir+"/"+version.control, os.O_WRONLY, 0); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			break
		}
		if f.status, err = os.Open(dir + "/" + version.status); err == nil {
			return f, nil
		}
		_ = f.control.Close() // nothing was written
	}
	return nil, fmt.Errorf("open the task's freezer: %w", err)
}

// Freeze implements Freezer.
func (f *CgroupFreezer) Freeze() error {
	_, err := f.control.WriteString(f.version.freeze)
	return err
}

// Frozen implements Freezer.
func (f *CgroupFreezer) Frozen() bool {
	status := make([]byte, 256)
	n, _ := f.status.ReadAt(status, 0) // the file is shorter than that
	return strings.Contains(string(status[:n]), f.version.frozen)
}

// Thaw implements Freezer.
func (f *CgroupFreezer) Thaw() error {
	if _, err := f.control.WriteString(f.version.thaw); !errors.Is(err, unix.ENODEV) { // the group has been removed
		return err
	}
	return nil
}

// pausedGroup returns the folder of the group that the task of a state folder is paused in, or "".
func pausedGroup(stateDir string) string {
	dir, _ := os.ReadFile(stateDir + "/" + FreezerFile) // no record, no group
	for _, version := range cgroupVersions {
		if asked, _ := os.ReadFile(string(dir) + "/" + version.asked); len(dir) > 0 && string(asked) == "1\n" {
			return string(dir)
		}
	}
	return ""
}

// ThawPaused ends a task's pause without its supervisor.
func ThawPaused(stateDir string) {
	if dir := pausedGroup(stateDir); dir != "" {
		if f, err := OpenCgroupFreezer(dir); err == nil {
			_, _, _ = f.Thaw(), f.control.Close(), f.status.Close() // whoever waits for the task tries again
		}
	}
}

// KillPaused kills a task whose supervisor has died in a pause. Under version 1 it dies only once it is thawed, and so it runs no more.
func KillPaused(stateDir string) {
	dir := pausedGroup(stateDir)
	if dir == "" {
		return
	}
	procs, _ := os.ReadFile(dir + "/cgroup.procs") // the group may have gone
	for number := range strings.FieldsSeq(string(procs)) {
		if pid, _ := strconv.Atoi(number); pid > 0 { // a process of another PID namespace shows as 0
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	ThawPaused(stateDir)
}

func newFreezer(group Cgroup) (Freezer, error) {
	if dir := cmp.Or(group.V2, group.Freezer); dir != "" {
		return OpenCgroupFreezer(dir)
	}
	return &signalFreezer{}, nil
}

func (p *process) Freezer() (Freezer, error) {
	if _, bySignal := p.freezer.(*signalFreezer); bySignal && len(Processes()) == 0 {
		return nil, errors.New("the task has no cgroup, and /proc does not show its processes")
	}
	return p.freezer, nil
}
