//go:build linux

package local

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/testenv"
)

// aclFor lets the owner and one more user in, and keeps the group out.
func aclFor(user uint32) []byte {
	const owner, namedUser, group, mask, others, nobody = 0x01, 0x02, 0x04, 0x10, 0x20, ^uint32(0)
	acl := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][3]uint32{{owner, 7, nobody}, {namedUser, 7, user}, {group, 0, nobody}, {mask, 7, nobody}, {others, 0, nobody}} {
		acl = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(acl, entry[0]|entry[1]<<16), entry[2])
	}
	return acl
}

// populate fills a directory with one of everything that a copy has to keep.
func populate(t *testing.T, dir string) {
	at := func(name string) string { return filepath.Join(dir, name) }
	set := func(name, attribute string, value []byte) {
		must.NoError(t, unix.Lsetxattr(at(name), attribute, value, 0))
	}
	root, err := os.OpenRoot(dir)
	must.NoError(t, err)
	defer root.Close()

	must.NoError(t, os.Mkdir(at("shared"), 0o700))
	for _, name := range []string{"program", "private", "shared/older than the ACL", "ledger", "\xff\n-", strings.Repeat("n", 255), "sparse"} {
		write(t, dir, name, name)
	}
	must.NoError(t, os.Truncate(at("sparse"), 8*mib))
	must.NoError(t, os.Symlink("/nowhere", at("link")))
	must.NoError(t, unix.Mknod(at("pipe"), unix.S_IFIFO|0o640, 0))
	must.NoError(t, unix.Mknod(at("socket"), unix.S_IFSOCK|0o600, 0))
	must.NoError(t, unix.Mknod(at("device"), unix.S_IFCHR|0o600, int(unix.Mkdev(1, 3))))
	deep := strings.Repeat(strings.Repeat("d", 250)+"/", 20) // longer than a path may be
	must.NoError(t, root.MkdirAll(deep, 0o750))
	for _, name := range []string{"private", "ledger", "link", "pipe"} {
		must.NoError(t, root.Link(name, deep+name))
	}

	for _, name := range []string{".", "shared", "program", "link", "pipe"} {
		must.NoError(t, os.Lchown(at(name), 1001, 1002))
		set(name, "trusted.note", []byte(name))
		must.NoError(t, unix.UtimesNanoAt(unix.AT_FDCWD, at(name), []unix.Timespec{{Sec: 1e9, Nsec: 1}, {Sec: 2e9, Nsec: 2}}, unix.AT_SYMLINK_NOFOLLOW))
	}
	for _, name := range []string{".", "shared", "private"} {
		set(name, accessACL, aclFor(1234))
		set(name, "user.blob", []byte{0, 1, 2})
		set(name, "user.empty", nil)
	}
	set(".", defaultACL, aclFor(2345))
	set("shared", defaultACL, aclFor(3456))
	must.NoError(t, unix.Chmod(at("shared"), 0o3750))
	must.NoError(t, unix.Chmod(at("program"), 0o6755))
	bindsLowPorts := append(binary.LittleEndian.AppendUint32([]byte{1, 0, 0, 2}, 1<<unix.CAP_NET_BIND_SERVICE), make([]byte, 12)...)
	set("program", "security.capability", bindsLowPorts)
	must.NoError(t, setFlagsAt(root, "ledger", flagAppend|flagNoDump))
	must.NoError(t, setFlagsAt(root, "shared", flagImmutable))
}

// describeTree has a line for each name in a tree. It shares no code with the copy, and changes no time of access.
func describeTree(t *testing.T, dir string) (lines []string) {
	firstNames := map[uint64]string{}
	var visit func(path, shown string)
	visit = func(path, shown string) {
		var stat unix.Stat_t
		must.NoError(t, unix.Lstat(path, &stat))
		if firstNames[stat.Ino] == "" {
			firstNames[stat.Ino] = shown
		}
		line := fmt.Sprintf("%q is %q mode %o owner %d:%d device %d modified %v %q",
			shown, firstNames[stat.Ino], stat.Mode, stat.Uid, stat.Gid, stat.Rdev, stat.Mtim, xattrsOf(t, path))
		kind := stat.Mode & unix.S_IFMT
		if kind != unix.S_IFDIR && kind != unix.S_IFREG {
			target, _ := os.Readlink(path) // only a link has one
			lines = append(lines, line+target)
			return
		}
		file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOATIME, 0)
		must.NoError(t, err)
		defer file.Close()
		flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
		must.NoError(t, err)
		line += fmt.Sprintf(" read %v flags %x", stat.Atim, flags&0xff)
		if kind == unix.S_IFREG {
			content, err := io.ReadAll(file)
			must.NoError(t, err)
			lines = append(lines, fmt.Sprintf("%s MiB used %d sum %x", line, stat.Blocks*512/mib, sha256.Sum256(content)))
			return
		}
		lines = append(lines, line)
		names, err := file.Readdirnames(0)
		must.NoError(t, err)
		for _, name := range slices.Sorted(slices.Values(names)) {
			visit(fmt.Sprintf("/proc/self/fd/%d/%s", file.Fd(), name), fmt.Sprintf("%s/%.24s", shown, name))
		}
	}
	visit(dir, ".")
	return lines
}

func xattrsOf(t *testing.T, path string) map[string]string {
	all, buffer := map[string]string{}, make([]byte, 4096)
	size, err := unix.Llistxattr(path, buffer)
	must.NoError(t, err)
	for _, name := range strings.Fields(strings.ReplaceAll(string(buffer[:size]), "\x00", " ")) {
		size, err := unix.Lgetxattr(path, name, buffer)
		must.NoError(t, err)
		all[name] = string(buffer[:size])
	}
	return all
}

func (r rig) snapshot(name, volume string) (string, error) {
	reply, err := r.CreateSnapshot(r.t.Context(), &csi.CreateSnapshotRequest{Name: name, SourceVolumeId: volume})
	return reply.GetSnapshot().GetSnapshotId(), err
}

func requestCopy(name string, from source) *csi.CreateVolumeRequest {
	req := request(name, 0, plain)
	req.VolumeContentSource = (&volume{Source: from}).describe().GetContentSource()
	return req
}

// mountDisk mounts a new file system, which takes even immutable files with it when the test ends.
func mountDisk(t *testing.T, fs filesystem) string {
	testenv.RequireLoopDevices(t)
	testenv.RequireProgram(t, "mkfs."+string(fs))
	r := newRig(t, Config{Kind: KindImage})
	return r.mount(r.make(request("disk", 512*mib, mountAs(writer, string(fs)))), plain)
}

func TestCopiesOfADirectoryAreFaithful(t *testing.T) {
	for _, fs := range []filesystem{ext4, xfs} { // without reflinks, and with
		t.Run(string(fs), func(t *testing.T) {
			disk := mountDisk(t, fs)
			must.NoError(t, unix.Setxattr(disk, defaultACL, aclFor(9999), 0))
			r := newRig(t, Config{Dir: filepath.Join(disk, "folder")})
			bare, full := r.make(request("bare", 0, plain)), r.make(request("full", 0, plain))
			must.MapEmpty(t, xattrsOf(t, r.volumes.data(bare)))
			write(t, r.volumes.data(bare), "rows", "one")
			populate(t, r.volumes.data(full))

			for _, id := range []string{bare, full} {
				want := describeTree(t, r.volumes.data(id))
				taken, err := r.snapshot("of "+id, id)
				must.NoError(t, err)
				for _, from := range []source{{Snapshot: taken}, {Volume: id}} {
					copied := r.make(requestCopy(fmt.Sprint(from), from))
					must.Eq(t, want, describeTree(t, r.volumes.data(copied)))
					must.NoError(t, r.destroy(copied))
					must.DirNotExists(t, r.volumes.folder(copied))
				}
				must.Eq(t, want, describeTree(t, r.volumes.data(id)))
			}
		})
	}
}

func TestACopyFailsRatherThanDropAnything(t *testing.T) {
	for named, give := range map[string]func(disk *os.Root, path string) error{
		"user.blob": func(_ *os.Root, path string) error { return unix.Setxattr(path, "user.blob", []byte("42"), 0) },
		accessACL:   func(_ *os.Root, path string) error { return unix.Setxattr(path, accessACL, aclFor(1234), 0) },
		"chattr":    func(dir *os.Root, _ string) error { return setFlagsAt(dir, "rows", flagNoDump) },
	} {
		t.Run(named, func(t *testing.T) {
			dir := mountDisk(t, ext4)
			must.NoError(t, os.Mkdir(filepath.Join(dir, "snapshots"), 0o700))
			must.NoError(t, unix.Mount("ramfs", filepath.Join(dir, "snapshots"), "ramfs", 0, "")) // which holds none of them
			r := newRig(t, Config{Dir: dir})
			id := r.make(request("db", 0, plain))
			write(t, r.volumes.data(id), "rows", "one")
			root, err := os.OpenRoot(r.volumes.data(id))
			must.NoError(t, err)
			defer root.Close()
			must.NoError(t, give(root, filepath.Join(root.Name(), "rows")))

			_, err = r.snapshot("nightly", id)
			must.ErrorContains(t, err, `"data/rows"`)
			must.ErrorContains(t, err, named)
			left, err := filepath.Glob(filepath.Join(r.snapshots.dir, "nightly-*"))
			must.NoError(t, err)
			must.SliceEmpty(t, left)
		})
	}
}

func TestCheckKeptNoticesAnIgnoredChange(t *testing.T) {
	want := unix.Statx_t{Uid: 1, Gid: 2, Mode: 0o2755, Mtime: unix.StatxTimestamp{Sec: 3, Nsec: 4}}
	must.NoError(t, checkKept(want, want))
	for _, lose := range []func(*unix.Statx_t){
		func(s *unix.Statx_t) { s.Uid = 0 },
		func(s *unix.Statx_t) { s.Gid = 0 },
		func(s *unix.Statx_t) { s.Mode = 0o755 },
		func(s *unix.Statx_t) { s.Mtime.Nsec = 0 },
	} {
		got := want
		lose(&got)
		must.Error(t, checkKept(want, got))
	}
}

func TestAnImageThatSharesBlocksIsNotCachedTwice(t *testing.T) {
	for _, fs := range []filesystem{ext4, xfs} {
		t.Run(string(fs), func(t *testing.T) {
			testenv.RequireProgram(t, "mkfs."+string(fs))
			r := newRig(t, Config{Dir: folderOn(t, "xfs", 4096*mib)})
			original := r.make(request("original", 512*mib, mountAs(writer, string(fs))))
			target := r.mount(original, plain)
			write(t, target, "rows", "one")
			taken, err := r.snapshot("taken", original)
			must.NoError(t, err)
			copied := r.make(requestCopy("copied", source{Snapshot: taken}))
			mustRead(t, r.mount(copied, plain), "rows", "one")
			device, err := findLoop(r.volumes.data(copied), false)
			must.NoError(t, err)
			must.NoError(t, device.Close())
			must.NonZero(t, device.flags&unix.LO_FLAGS_DIRECT_IO)
		})
	}
}
