package volumewatcher

import (
	"hash/crc32"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// kernel is a machine's mounts and folders, and the calls that its node plugin is at work on.
// Like a real one it unmounts whatever it is told to, and leaves the judgement to the promises.
type kernel struct {
	n       *node
	mounts  []*mount
	folders map[string]bool
	working []*nodeCall
	// hangsUntil is when its mounts answer again.
	hangsUntil time.Time
	// wrongAnswers go to the next probes, whatever the state of the mounts.
	wrongAnswers []error
}

type mountKind int

const (
	stagingMount mountKind = iota
	targetMount
	// foreignMount is a bind that somebody has made of a target, at a path of their own.
	foreignMount
)

type mount struct {
	kind       mountKind
	path, disk string
	// staging is the path that a target was published from, if any.
	staging string
	// claims are those that it was made for. A target has one.
	claims []*structs.Claim
	// deviceGone is true once Pannier has detached the disk from under it.
	deviceGone bool
	damage     damage
	// stalled is true if its file system will never answer. A call that waits for it keeps the mount busy.
	stalled bool
}

// at may return nil.
func (k *kernel) at(path string) *mount {
	if i := slices.IndexFunc(k.mounts, func(m *mount) bool { return m.path == path }); i >= 0 {
		return k.mounts[i]
	}
	return nil
}

// targetOf may return nil.
func (k *kernel) targetOf(key structs.ClaimKey) *mount {
	if i := slices.IndexFunc(k.mounts, func(m *mount) bool { return m.kind == targetMount && m.claims[0].Key() == key }); i >= 0 {
		return k.mounts[i]
	}
	return nil
}

func (k *kernel) add(m *mount) {
	k.n.w.note("%s is mounted on %s at %s", m.disk, k.n.name, m.path)
	m.damage = k.damageOf(m.disk)
	m.stalled = slices.ContainsFunc(k.mounts, func(other *mount) bool { return other.disk == m.disk && other.stalled })
	k.mounts, k.n.w.touched = append(k.mounts, m), true
}

func (k *kernel) unmount(path string) error {
	m := k.at(path)
	switch {
	case m == nil:
		return nil
	case (k.n.unmountFails || m.stalled) && m.kind != foreignMount:
		return errs.Errorf(errs.Final, "device is busy")
	}
	k.n.w.checkUnmount(k.n, m)
	k.n.w.note("%s is unmounted on %s", path, k.n.name)
	k.mounts = slices.DeleteFunc(k.mounts, func(other *mount) bool { return other == m })
	return nil
}

// syscalls is the kernel as one agent reaches it.
type syscalls struct {
	*kernel
	agent *agent
}

func (k syscalls) Boot() string { return k.n.boot() }

func (k syscalls) Look(path string) (policy.Presence, error) {
	switch {
	case k.agent.ctx.Err() != nil:
		return policy.Absent, errAgentDead
	case k.at(path) != nil:
		return policy.Live, nil
	}
	return policy.Absent, nil
}

func (k syscalls) Table() (table policy.MountTable, _ error) {
	for _, m := range k.mounts {
		table = append(table, &mountinfo.Info{Major: 8, Minor: int(crc32.ChecksumIEEE([]byte(m.disk))), Root: "/", Mountpoint: m.path, FSType: "ext4"})
		if m.damage.readOnly {
			table[len(table)-1].VFSOptions = "rw,emergency_ro"
		}
	}
	return table, nil
}

func (k syscalls) List(dir string, depth int) (paths [][]string, _ error) {
	for _, path := range slices.Sorted(maps.Keys(k.folders)) {
		if names := strings.Split(strings.TrimPrefix(path, dir+"/"), "/"); len(names) == depth {
			paths = append(paths, names)
		}
	}
	return paths, nil
}

func (k syscalls) MakeFolder(path string) error {
	if !k.agent.survives() {
		return errAgentDead
	}
	k.folders[path] = true
	return nil
}

func (k syscalls) Remove(path string) error {
	switch {
	case !k.agent.survives():
		return errAgentDead
	case k.at(path) != nil:
		return syscall.EBUSY
	}
	delete(k.folders, path)
	return nil
}

func (k syscalls) RemoveEmpty(base, path string) {
	if full := filepath.Join(base, path); k.Remove(full) == nil {
		delete(k.folders, filepath.Dir(full))
	}
}

func (k syscalls) Unmount(path string) error {
	if !k.agent.survives() {
		return errAgentDead
	}
	return k.unmount(path)
}

func (k syscalls) Detach(path string) error {
	if k.at(path) != nil {
		k.n.w.reach(leftoverUndone)
	}
	return k.Unmount(path)
}

// The model has one mount namespace, no block devices, and no owners.

func (syscalls) OtherNamespaces(...string) map[int]policy.MountTable { return nil }
func (syscalls) MakePrivate(string) error                            { return nil }
func (syscalls) DeviceOrigins(string) []policy.Origin                { return nil }
func (syscalls) SetRoot(string, *workload.VolumeRequest) error       { return nil }
