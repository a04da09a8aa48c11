package supervisor

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// placement is a tree and where it goes.
type placement struct {
	tree   int
	target string
}

// enter makes the sandbox this process's root and drops every other mount of the
// host, so that it keeps no volume busy. It attaches nothing until then, so no
// link that an earlier run planted can lead a mount out of the sandbox.
func (s *Sandbox) enter() error {
	if os.Getpid() != 1 {
		return errors.New("the supervisor has no namespaces of its own")
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	if s.Hostname != "" {
		if err := unix.Sethostname([]byte(s.Hostname)); err != nil {
			return os.NewSyscallError("sethostname", err)
		}
	}
	placements, err := s.gather()
	if err != nil {
		return err
	}
	overlays := make([]int, len(s.Overlays))
	for i, file := range s.Overlays {
		if overlays[i], err = file.tree(); err != nil {
			return err
		}
	}
	if err := pivot(s.Root); err != nil {
		return err
	}
	for _, p := range placements {
		if err := attachAndClose(p.tree, p.target); err != nil {
			return err
		}
	}
	for _, path := range s.Masks {
		if err := mask(path); err != nil {
			return err
		}
	}
	for i, file := range s.Overlays {
		if err := makeRoom(file.Target); err != nil {
			return fmt.Errorf("make room for %s: %w", file.Target, err)
		}
		if err := attachAndClose(overlays[i], file.Target); err != nil {
			return err
		}
	}
	for _, volume := range s.Volumes {
		if err := makeRoom(volume.Target); err != nil {
			return fmt.Errorf("make room for %s: %w", volume.Target, err)
		}
	}
	return addStandardPaths()
}

// gather makes the trees while the host is still in sight.
func (s *Sandbox) gather() (placements []placement, err error) {
	place := func(target string) func(int, error) {
		return func(tree int, problem error) {
			placements, err = append(placements, placement{tree, target}), errors.Join(err, problem)
		}
	}
	for _, bind := range s.Binds {
		place(bind.Target)(bind.tree())
	}
	const inert = unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOEXEC
	place("/proc")(newFileSystem("proc", inert))
	// Only the owner of the network namespace may mount it, and few tasks need it.
	if sys, err := newFileSystem("sysfs", inert|unix.MOUNT_ATTR_RDONLY); err == nil {
		place("/sys")(sys, nil)
	}
	place("/dev")(newFileSystem("tmpfs", 0, "mode", "755"))
	place("/dev/shm")(newFileSystem("tmpfs", unix.MOUNT_ATTR_NODEV, "mode", "1777"))
	place("/dev/pts")(newFileSystem("devpts", unix.MOUNT_ATTR_NOEXEC, "ptmxmode", "666"))
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		if tree, err := (Bind{Source: device, Devices: true}).tree(); !errors.Is(err, unix.ENOENT) {
			place(device)(tree, err)
		}
	}
	return placements, err
}

func pivot(root string) error {
	for _, step := range []func() error{
		func() error { return unix.Mount(root, root, "", unix.MS_BIND, "") },
		func() error {
			return unix.MountSetattr(unix.AT_FDCWD, root, 0, &unix.MountAttr{Attr_set: mountFlags(false, false), Propagation: unix.MS_PRIVATE})
		},
		func() error { return unix.Chdir(root) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) }, // the old root, now on top
		func() error { return unix.Chdir("/") },
	} {
		if err := step(); err != nil {
			return fmt.Errorf("change root to %s: %w", root, err)
		}
	}
	return nil
}

func mask(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return nil // then the task cannot see it either
	}
	var tree int
	if info.IsDir() {
		tree, err = newFileSystem("tmpfs", unix.MOUNT_ATTR_RDONLY, "mode", "755")
	} else {
		tree, err = Bind{Source: "/dev/null", Devices: true}.tree()
	}
	if err != nil {
		return err
	}
	return attachAndClose(tree, path)
}

// addStandardPaths adds what programs take for granted.
func addStandardPaths() (err error) {
	defer unix.Umask(unix.Umask(0))
	if problem := os.Mkdir("/tmp", os.ModeSticky|0o777); !errors.Is(problem, os.ErrExist) {
		err = problem
	}
	return errors.Join(err,
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("/proc/self/fd/0", "/dev/stdin"),
		os.Symlink("/proc/self/fd/1", "/dev/stdout"),
		os.Symlink("/proc/self/fd/2", "/dev/stderr"),
		os.Symlink("pts/ptmx", "/dev/ptmx"))
}

// attachVolumes replaces the trees of devices, in place.
func (s *Sandbox) attachVolumes(trees []int, user *syscall.Credential) error {
	if len(trees) != len(s.Volumes) {
		return fmt.Errorf("got %d of the task's %d volumes", len(trees), len(s.Volumes))
	}
	shown := expectedFiles{}
	for _, file := range s.Files {
		shown.add(file)
	}
	for i, volume := range s.Volumes {
		var stat unix.Stat_t
		err := unix.Fstat(trees[i], &stat)
		kind := stat.Mode & unix.S_IFMT
		isDevice := kind == unix.S_IFBLK || kind == unix.S_IFCHR
		if err == nil && (kind == unix.S_IFBLK || isDevice && volume.Assigned) && user != nil {
			err = ownDevice(&trees[i], kind, stat.Rdev, user.Gid, volume.ReadOnly)
		}
		if err == nil {
			err = restrict(trees[i], mountFlags(volume.ReadOnly, isDevice), volume.Propagation)
		}
		if err != nil {
			return fmt.Errorf("volume at %s: %w", volume.Target, err)
		}
		if err := attach(trees[i], volume.Target); err != nil {
			return err
		}
		if hidden := shown.lost(); hidden != "" {
			return fmt.Errorf("the volume at %s would hide %s, by way of a link", volume.Target, hidden)
		}
		shown.add(volume.Target)
	}
	return nil
}

// expectedFiles are what the task is to find at some paths.
type expectedFiles map[string]os.FileInfo

func (s expectedFiles) add(path string) {
	if info, err := os.Stat(path); err == nil {
		s[path] = info
	}
}

// lost returns a path that now leads elsewhere, or "".
func (s expectedFiles) lost() string {
	for path, was := range s {
		if now, err := os.Stat(path); err != nil || !os.SameFile(was, now) {
			return path
		}
	}
	return ""
}

// ownDevice swaps the host's device file, which only root may open, for one that
// the task's group may. Its mode is also what makes it read-only, as a read-only
// mount does not stop writes to a device.
func ownDevice(tree *int, kind uint32, device uint64, group uint32, readOnly bool) error {
	path, mode := "/dev/.volume"+strconv.Itoa(*tree), os.FileMode(0o660)
	if readOnly {
		mode = 0o440
	}
	if err := unix.Mknod(path, kind, int(device)); err != nil {
		return os.NewSyscallError("mknod", err)
	}
	if err := errors.Join(os.Chown(path, 0, int(group)), os.Chmod(path, mode)); err != nil {
		return err
	}
	own, err := Bind{Source: path, Devices: true}.tree()
	if err != nil {
		return err
	}
	hosts := *tree
	*tree = own
	return unix.Close(hosts)
}

// detachVolumes drops the mounts now. Left to the process's exit, they would keep
// a file system alive while the agent unstages it.
func detachVolumes(trees []int) {
	// Made private first, or the unmounts would reach the host. Errors mean that a
	// tree was never attached, and then closing it is enough.
	for _, tree := range trees {
		_ = restrict(tree, 0, unix.MS_PRIVATE)
	}
	for _, tree := range slices.Backward(trees) {
		_ = unix.Unmount(fdPath(tree), unix.MNT_DETACH)
		_ = unix.Close(tree)
	}
}
