package supervisor

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// resolve returns an O_PATH file for a path that the task may have a say in. It
// refuses the links in /proc, which lead to whatever the supervisor holds open.
func resolve(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func changeDir(path string) error {
	dir, err := resolve(path)
	if err == nil {
		defer unix.Close(dir) //nolint:errcheck // nothing was written
		err = unix.Fchdir(dir)
	}
	if err != nil {
		return fmt.Errorf("working directory %s: %w", path, err)
	}
	return nil
}

func (p *Process) findCommand() (string, error) {
	if p.Sandbox != nil && p.Sandbox.Privileged {
		return p.Command, nil // the agent's own program, in which no job has a say
	}
	for _, path := range p.candidates() {
		if runnable(path, strings.HasPrefix(path, p.LocalDir+"/")) {
			return path, nil
		}
	}
	if p.Sandbox != nil {
		return "", fmt.Errorf("command %q is not an executable file in the task's folder or the agent's chroot_env", p.Command)
	}
	return "", fmt.Errorf("command %q is not an executable file", p.Command)
}

func (p *Process) candidates() []string {
	inTaskDir := strings.TrimSuffix(p.TaskDir, "/") + "/" + strings.TrimPrefix(p.Command, "./")
	switch {
	case strings.HasPrefix(p.Command, "/"):
		return []string{p.Command}
	case strings.Contains(p.Command, "/"):
		return []string{inTaskDir}
	}
	return append([]string{p.LocalDir + "/" + p.Command, inTaskDir}, p.alongPath(p.Command)...)
}

func (p *Process) alongPath(name string) (paths []string) {
	search := defaultPath
	for _, variable := range p.Env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	for dir := range strings.SplitSeq(search, ":") {
		if strings.HasPrefix(dir, "/") {
			paths = append(paths, dir+"/"+name)
		}
	}
	return paths
}

// runnable makes a file of the task's own executable, as a script that came from
// a template seldom is.
func runnable(path string, own bool) bool {
	fd, err := resolve(path)
	if err != nil {
		return false
	}
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	mode := info.Mode().Perm()
	return mode&0o111 != 0 || own && os.Chmod(fdPath(fd), mode|mode&0o444>>2) == nil
}
