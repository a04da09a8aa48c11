package policy

import (
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/shoenig/test"
)

func TestOnlyAnErrorThatWillNotPassIsADeath(t *testing.T) {
	disk, share := &mountinfo.Info{Major: 8, FSType: "ext4"}, &mountinfo.Info{FSType: "nfs4"}
	halted, readOnly := &mountinfo.Info{Major: 8, VFSOptions: "rw,emergency_ro"}, &mountinfo.Info{Major: 8, VFSOptions: "ro"}
	for name, c := range map[string]struct {
		mount  *mountinfo.Info
		answer error
		reader bool
		want   health
	}{
		"a disk's EIO":               {mount: disk, answer: syscall.EIO, want: dead},
		"a soft share's EIO":         {mount: share, answer: syscall.EIO, want: failing},
		"a FUSE process's EIO":       {mount: &mountinfo.Info{Major: 8, FSType: "fuseblk"}, answer: syscall.EIO, want: failing},
		"a stale share":              {mount: share, answer: syscall.ESTALE, want: dead},
		"a share that refuses":       {mount: share, answer: syscall.EACCES, want: failing},
		"a share whose host is down": {mount: share, answer: syscall.EHOSTDOWN, want: failing},
		"an evicted Ceph client":     {mount: &mountinfo.Info{FSType: "ceph"}, answer: syscall.EACCES, want: dead},
		"another user's FUSE":        {mount: &mountinfo.Info{FSType: "fuse.ceph-fuse"}, answer: syscall.EACCES, want: working},
		"FUSE that has no statfs":    {mount: &mountinfo.Info{FSType: "fuse"}, answer: syscall.ENOSYS, want: working},
		"a share that hangs":         {mount: share, answer: ErrNoAnswer, want: silent},
		"halted under a writer":      {mount: halted, want: dead},
		"halted under a reader":      {mount: halted, reader: true, want: working},
		"read-only under a writer":   {mount: readOnly, want: dead},
		"read-only under a reader":   {mount: readOnly, reader: true, want: working},
		"read-only only on errors":   {mount: &mountinfo.Info{Major: 8, VFSOptions: "rw,errors=remount-ro"}, want: working},
		"a read-only bind of it":     {mount: &mountinfo.Info{Major: 8, Options: "ro", VFSOptions: "rw"}, want: working},
		"a link that leads nowhere":  {answer: ErrNotMounted, want: missing},
	} {
		r := &Record{Writable: true}
		r.Mount.Access.ReadOnly = c.reader
		test.Eq(t, c.want, diagnose(r, c.mount, c.answer).health, test.Sprint(name))
	}
}

type bootOnly struct{ Kernel }

func (bootOnly) Boot() string { return "boot" }

func TestANewFUSEMountAtTheTargetIsNotTheTasksOwn(t *testing.T) {
	first, second := &mountinfo.Info{Minor: 50, Root: "/", FSType: "fuse.weed"}, &mountinfo.Info{Minor: 51, Root: "/", FSType: "fuse.weed"}
	r := &Record{Done: true, Signature: &Signature{Boot: "boot", Origins: []Origin{originOf(first)}}}
	test.False(t, replaced(r, first, bootOnly{}))
	test.True(t, replaced(r, second, bootOnly{}))
}

type oneContainer struct {
	Kernel
	mounts MountTable
}

func (k oneContainer) OtherNamespaces(...string) map[int]MountTable {
	return map[int]MountTable{1: k.mounts}
}

func TestForceSparesAMountInAContainerButNotThePluginsCopy(t *testing.T) {
	for path, spared := range map[string]bool{"/data": true, "/csi/staging/default/db/rw-file-system-single-node-writer": false} {
		m := &Manager{config: Config{Kernel: oneContainer{mounts: MountTable{{Minor: 50, Mountpoint: path}}}}}
		test.Eq(t, spared, m.othersUse(&Record{}, &mountinfo.Info{Minor: 50}, nil), test.Sprint(path))
	}
}
