package supervised

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/supervisor"
)

// process is a supervisor as /proc shows it.
type process struct {
	pid  int
	role supervisor.Role
	run  drivers.Stray
	// lock is the lock file that it holds open, and lockPath where the kernel says that it is, or was.
	lock        os.FileInfo
	lockPath    string
	lockRemoved bool
}

func (p process) path(names ...string) string {
	return filepath.Join("/proc", strconv.Itoa(p.pid), filepath.Join(names...))
}

func (p process) files() (paths []string) {
	entries, _ := os.ReadDir(p.path("fd")) // it has ended, or is another user's
	for _, entry := range entries {
		paths = append(paths, p.path("fd", entry.Name()))
	}
	return paths
}

// readProcess returns false for any process but a supervisor that this one may look into.
func readProcess(pid int) (p process, ok bool) {
	p.pid = pid
	line, _ := os.ReadFile(p.path("cmdline"))
	args := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
	if len(args) != 3 || args[0] != supervisor.Program {
		return p, false
	}
	p.role = supervisor.Role(args[1])
	if p.run.AllocID, p.run.Task, ok = strings.Cut(args[2], "/"); !ok || !filepath.IsLocal(p.run.AllocID) || !filepath.IsLocal(p.run.Task) {
		return p, false
	}
	for _, file := range p.files() {
		link, _ := os.Readlink(file)
		if p.lockPath, p.lockRemoved = strings.CutSuffix(link, " (deleted)"); filepath.Base(p.lockPath) == lockFile {
			var err error
			p.lock, err = os.Stat(file)
			return p, err == nil
		}
	}
	return p, false
}

func isFile(path string, info os.FileInfo) bool {
	found, err := os.Stat(path)
	return err == nil && os.SameFile(found, info)
}

// adoptable reports whether the state folder still leads to the supervisor.
func (p process) adoptable(folders drivers.Folders) bool {
	r := At(folders.StateDir(p.run))
	_, noSocket := os.Stat(r.path(socketFile))
	_, notLaunched := os.Stat(r.path(launchedFile))
	return isFile(r.path(lockFile), p.lock) && noSocket == nil && notLaunched == nil
}

// belongsTo goes by the files that the supervisor holds. A copy of the client's folders has the same names, but other files.
func (p process) belongsTo(folders drivers.Folders) bool {
	if _, inside := Beneath(filepath.Dir(folders.State), p.lockPath); inside && (p.lockRemoved || isFile(p.lockPath, p.lock)) {
		return true
	}
	// The client's folder may have been moved away from the allocations'.
	dir := allocdir.Dir(filepath.Join(folders.Allocs, p.run.AllocID))
	for _, own := range []string{dir.Logs(), dir.Task(p.run.Task).Task} {
		info, err := os.Stat(own)
		if err == nil && slices.ContainsFunc(append(p.files(), p.path("root"), p.path("cwd")), func(held string) bool { return isFile(held, info) }) {
			return true
		}
	}
	return false
}

func findStrays(folders drivers.Folders, roles []supervisor.Role) ([]process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("list the machine's processes: %w", err)
	}
	var unreachable, ours []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if p, ok := readProcess(pid); ok && slices.Contains(roles, p.role) && !p.adoptable(folders) {
			if unreachable = append(unreachable, p); p.belongsTo(folders) {
				ours = append(ours, p)
			}
		}
	}
	// A guard holds nothing but the lock of its supervisor.
	return slices.DeleteFunc(unreachable, func(p process) bool {
		return !slices.ContainsFunc(ours, func(own process) bool { return os.SameFile(own.lock, p.lock) })
	}), nil
}

// Strays returns the client's runs whose supervisors have one of the roles, and cannot be adopted.
func Strays(folders drivers.Folders, roles ...supervisor.Role) (strays []drivers.Stray, err error) {
	found, err := findStrays(folders, roles)
	for _, p := range found {
		if !slices.Contains(strays, p.run) {
			strays = append(strays, p.run)
		}
	}
	return strays, err
}

// MovedTo returns where the run's state folder is now, or "" if that is gone or its supervisor has ended.
func MovedTo(folders drivers.Folders, stray drivers.Stray, roles ...supervisor.Role) (string, error) {
	found, err := findStrays(folders, roles)
	for _, p := range found {
		if p.run == stray && !p.lockRemoved && isFile(p.lockPath, p.lock) {
			return filepath.Dir(p.lockPath), nil
		}
	}
	return "", err
}

// KillStray returns nil once the run's supervisors have ended. What outlives them is the driver's to kill.
func KillStray(ctx context.Context, folders drivers.Folders, stray drivers.Stray, roles ...supervisor.Role) error {
	found, err := findStrays(folders, roles)
	if err != nil {
		return err
	}
	for _, guards := range []bool{false, true} {
		for _, p := range found {
			if p.run != stray || (p.role == supervisor.RoleGuard) != guards {
				continue
			}
			signal := unix.SIGKILL
			if guards {
				signal = unix.SIGCONT // it ends by itself, once it has killed what the task left behind
			}
			if err := p.end(ctx, signal); err != nil {
				return fmt.Errorf("end supervisor %d: %w", p.pid, err)
			}
		}
	}
	return nil
}

// end sends the signal, and waits until the process has ended.
func (p process) end(ctx context.Context, signal unix.Signal) error {
	fd, err := unix.PidfdOpen(p.pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was written
	// Another process may have taken the ID since it was found. One that is ending has no command line.
	if now, ok := readProcess(p.pid); ok && os.SameFile(now.lock, p.lock) {
		if err := unix.PidfdSendSignal(fd, signal, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	} else if line, _ := os.ReadFile(p.path("cmdline")); len(line) > 0 {
		return nil
	}
	for ctx.Err() == nil {
		const waitMillis = 50
		switch ended, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, waitMillis); {
		case ended > 0:
			return nil
		case err != nil && !errors.Is(err, unix.EINTR):
			return err
		}
	}
	return ctx.Err()
}
