//go:build linux

package local

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"
)

func FuzzMountFlags(f *testing.F) {
	f.Add("ro,noatime,discard", "relatime")
	f.Add(`context="a,ro,b",nosuid`, "x-systemd.automount")
	f.Add(`user,exec,"`, "X-mount.subdir=a,,\xff")
	split := func(flags ...string) (unix.MountAttr, []string) {
		return splitFlags(&csi.VolumeCapability{AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{MountFlags: flags}}})
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		attr, options := split(first, second)
		for _, option := range options {
			must.StrContains(t, first+","+second, option)
		}
		// The kernel takes one kind of access time at most.
		must.SliceContains(t, []uint64{unix.MOUNT_ATTR_RELATIME, unix.MOUNT_ATTR_NOATIME, unix.MOUNT_ATTR_STRICTATIME}, attr.Attr_set&unix.MOUNT_ATTR__ATIME)

		// What is left for the file system has nothing more to take out.
		left, again := split(options...)
		must.Eq(t, unix.MountAttr{}, left)
		must.Eq(t, options, again)

		// No flag takes back a read-only that came before it.
		guarded, _ := split("ro", first, second)
		must.NonZero(t, guarded.Attr_set&unix.MOUNT_ATTR_RDONLY)
	})
}

func FuzzAwaitedMount(f *testing.F) {
	const dir = "/pannier-none/big disk/volumes"
	f.Add(`/dev/sdb /pannier-none/big\040disk ext4 defaults 0 2`)
	f.Add("# /dev/sdb /pannier-none xfs\nUUID=1 / ext4\n/dev/sdc none swap sw")
	f.Add("a /pannier-none/big/../ b\r\na\t/pannier-none/big\\134040disk b")
	fstab := filepath.Join(f.TempDir(), "fstab")
	f.Fuzz(func(t *testing.T, table string) {
		awaited := func(table string) string {
			must.NoError(t, os.WriteFile(fstab, []byte(table), 0o600))
			point, err := awaitedMount(fstab, dir)
			must.NoError(t, err)
			return point
		}
		must.SliceContains(t, []string{"", "/pannier-none", "/pannier-none/big disk", dir}, awaited(table))
		must.NotEq(t, "", awaited(table+"\n/dev/sdb /pannier-none ext4"), must.Sprint("no line hides a later one"))
		must.Eq(t, "", missingMount("#"+strings.ReplaceAll(table, "\n", "\n#"), dir, nil))
		must.Eq(t, "", missingMount(table, dir, []string{"/", dir}))
	})
}
