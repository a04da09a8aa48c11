package policy

import (
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
)

// health is what a probe says of a mount.
type health int

const (
	working health = iota
	// silent has not answered. It may be waiting for a server that comes back, so it is never taken for dead.
	silent
	// failing answers with an error that may pass.
	failing
	// missing is not mounted.
	missing
	// dead will not work until it is mounted again.
	dead
)

// finding is the health of what is at one path.
type finding struct {
	health health
	// reason completes "The mount has died: …", or is the error of one that is failing.
	reason string
	// mount is nil if the table has none at the path.
	mount *mountinfo.Info
}

// diagnose judges one of a record's paths by its line in the table, which may be nil, and the answer to its probe.
// An error that may pass, such as a network file system's EIO, is no death. Nor is a lack of room.
func diagnose(r *Record, mount *mountinfo.Info, answer error) finding {
	found := finding{health: dead, mount: mount}
	writer := !r.Mount.Access.ReadOnly
	switch {
	case errors.Is(answer, ErrNotMounted):
		found.health, found.reason = missing, "it has been unmounted"
	case errors.Is(answer, ErrNoDevice):
		found.reason = "its device is gone"
	case errors.Is(answer, syscall.ENOTCONN):
		found.reason = "the process that served it is gone"
	case errors.Is(answer, syscall.ESTALE):
		found.reason = "its server no longer knows it"
	case errors.Is(answer, syscall.EACCES) && mount != nil && mount.FSType == "ceph":
		found.reason = "its server has evicted this client"
	case errors.Is(answer, syscall.EIO) && mount != nil && mount.Major != 0 && !isFUSE(mount):
		found.reason = "its file system has shut down"
	case writer && haltedByError(mount):
		found.reason = "its file system has turned read-only after an error"
	case writer && r.Writable && isReadOnly(mount):
		found.reason = "its file system has turned read-only"
	case errors.Is(answer, ErrNoAnswer):
		found.health = silent
	case answer == nil, errors.Is(answer, errors.ErrUnsupported):
		found.health = working
	case errors.Is(answer, syscall.EACCES) && mount != nil && isFUSE(mount):
		found.health = working // without allow_other it admits only its own user
	default:
		found.health, found.reason = failing, answer.Error()
	}
	return found
}

// replaced reports whether a plugin has put a new FUSE mount in place of the record's. Running tasks keep the old one.
func replaced(r *Record, mount *mountinfo.Info, k Kernel) bool {
	return r.Done && mount != nil && isFUSE(mount) && r.Signature.current(k) && !r.Signature.shownBy(mount)
}

func isFUSE(mount *mountinfo.Info) bool { return strings.HasPrefix(mount.FSType, "fuse") }

// isReadOnly is about the file system, not this mount of it.
func isReadOnly(mount *mountinfo.Info) bool { return mount != nil && hasOption(mount.VFSOptions, "ro") }

// haltedByError knows the way of ext4, which since Linux 6.15 refuses writes but goes on calling itself "rw".
func haltedByError(mount *mountinfo.Info) bool {
	return mount != nil && hasOption(mount.VFSOptions, "emergency_ro")
}

func hasOption(list, option string) bool { return slices.Contains(strings.Split(list, ","), option) }

func sameFileSystem(a, b *mountinfo.Info) bool {
	return a != nil && b != nil && a.Major == b.Major && a.Minor == b.Minor
}
