package mounts

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/client/mounts/policy"
)

// callPatience is how long a change to a mount is waited for.
const callPatience = 30 * time.Second

type callKind int

const (
	callProbe callKind = iota
	callChown
	callChmod
	callUnmount
	callFlush
)

// Call is a system call that enters a volume's file system. It and Outcome are exported only for net/rpc.
type Call struct {
	Kind callKind
	Path string
	// Mount is what a probe finds in the table at the path, or zero.
	Mount    mountinfo.Info
	UID, GID int
	Mode     uint32
	Flags    int
}

func (c Call) run() error {
	switch c.Kind {
	case callChown:
		return syscall.Chown(c.Path, c.UID, c.GID)
	case callChmod:
		return syscall.Chmod(c.Path, c.Mode)
	case callUnmount:
		return syscall.Unmount(c.Path, c.Flags)
	case callFlush:
		return flush(c.Path)
	}
	if c.Mount.Mountpoint == "" {
		return ask(c.Path, nil)
	}
	return ask(c.Path, &c.Mount)
}

// Outcome is a Call's error, on its way from the helper.
type Outcome struct {
	Errno                syscall.Errno
	NotMounted, NoDevice bool
}

func outcomeOf(err error) Outcome {
	o := Outcome{NotMounted: errors.Is(err, policy.ErrNotMounted), NoDevice: errors.Is(err, policy.ErrNoDevice)}
	if err != nil && !errors.As(err, &o.Errno) {
		o.Errno = syscall.EINVAL
	}
	return o
}

func (o Outcome) err() error {
	switch {
	case o.NotMounted:
		return policy.ErrNotMounted
	case o.NoDevice:
		return policy.ErrNoDevice
	case o.Errno != 0:
		return o.Errno
	}
	return nil
}

// localTypes have no device number, and no server either.
var localTypes = []string{"bcachefs", "btrfs", "devtmpfs", "overlay", "ramfs", "rootfs", "tmpfs", "zfs"}

// hasServer reports whether a process or another machine answers for the file system.
func hasServer(mount *mountinfo.Info) bool {
	return strings.HasPrefix(mount.FSType, "fuse") || mount.Major == 0 && !slices.Contains(localTypes, mount.FSType)
}

// reachesServer reports whether the path leads into such a file system, or may.
func reachesServer(path string) bool {
	above, err := mountinfo.GetMounts(func(mount *mountinfo.Info) (skip, stop bool) {
		return !strings.HasPrefix(path+"/", strings.TrimSuffix(mount.Mountpoint, "/")+"/"), false
	})
	return err != nil || slices.ContainsFunc(above, hasServer)
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

// ask may block for ever.
func (h *helper) ask(path string, mount *mountinfo.Info) error {
	switch {
	case mount != nil && hasServer(mount):
		return h.run(context.Background(), Call{Path: path, Mount: *mount})
	case mount == nil && isLink(path):
		return h.run(context.Background(), Call{Path: path})
	}
	return ask(path, mount)
}

// change makes the call, in the helper if it may wait for a server.
func (k kernel) change(call Call) error {
	if !reachesServer(call.Path) && (call.Kind == callUnmount || !isLink(call.Path)) {
		return call.run()
	}
	ctx, cancel := context.WithTimeout(k.ctx, callPatience)
	defer cancel()
	return k.helper.run(ctx, call)
}
