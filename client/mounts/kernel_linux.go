package mounts

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/client/supervisor"
)

func (kernel) MakePrivate(path string) error {
	if err := unix.Mount("", path, "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make %s a private mount: %w", path, err)
	}
	return nil
}

// Unmount passes over a mount that has gone with another.
func (k kernel) Unmount(path string) error { return k.unmount(path, 0) }

// ForceUnmount tries for a moment, as the calls that it has cut off keep the mount busy until they have returned.
func (k kernel) ForceUnmount(path string) error {
	k.helper.letGo(path)
	for giveUp := time.Now().Add(probePatience); ; watch.Sleep(k.ctx, probePatience/20) {
		if err := k.unmount(path, unix.MNT_FORCE); !errors.Is(err, unix.EBUSY) || time.Now().After(giveUp) || k.ctx.Err() != nil {
			return err
		}
	}
}

func (k kernel) unmount(path string, flags int) error {
	err := k.change(Call{Kind: callUnmount, Path: path, Flags: flags | unix.UMOUNT_NOFOLLOW})
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// DeviceOrigins returns what shows the block device at a path: its file in /dev, and
// any file system on it, on its partitions or on a device that is built on it.
func (kernel) DeviceOrigins(path string) (origins []policy.Origin) {
	var device, dev unix.Stat_t
	if unix.Stat(path, &device) != nil || device.Mode&unix.S_IFMT != unix.S_IFBLK {
		return nil
	}
	whole := policy.Origin{Major: int(unix.Major(device.Rdev)), Minor: int(unix.Minor(device.Rdev)), Root: "/"}
	origins = append(origins, whole)
	folder := fmt.Sprintf("/sys/dev/block/%d:%d", whole.Major, whole.Minor)
	if name, err := os.Readlink(folder); err == nil && unix.Stat("/dev", &dev) == nil {
		origins = append(origins, policy.Origin{Major: int(unix.Major(dev.Dev)), Minor: int(unix.Minor(dev.Dev)), Root: "/" + filepath.Base(name)})
	}
	for _, pattern := range []string{"/*/partition", "/holders/*/dev", "/*/holders/*/dev"} {
		files, _ := filepath.Glob(folder + pattern) // the pattern is sound
		for _, file := range files {
			part := policy.Origin{Root: "/"}
			number, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "dev"))
			if _, err := fmt.Sscanf(string(number), "%d:%d", &part.Major, &part.Minor); err == nil {
				origins = append(origins, part)
			}
		}
	}
	return origins
}

// OtherNamespaces returns, by one of its processes, each other mount namespace's mounts whose lines have one of the texts.
func (kernel) OtherNamespaces(texts ...string) map[int]policy.MountTable {
	own, _ := os.Readlink("/proc/self/ns/mnt")
	seen, tables := map[string]bool{own: true}, map[int]policy.MountTable{}
	for _, pid := range supervisor.Processes() {
		namespace, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", pid))
		if err != nil || seen[namespace] {
			continue
		}
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", pid))
		seen[namespace] = err == nil
		var lines []byte
		for line := range bytes.Lines(text) {
			if slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(line, []byte(text)) }) {
				lines = append(lines, line...)
			}
		}
		if len(lines) > 0 {
			tables[pid], _ = mountinfo.GetMountsFromReader(bytes.NewReader(lines), nil) // the kernel wrote it
		}
	}
	return tables
}

// flush writes out the block device at the path, or else the whole file system there.
func flush(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return unix.Syncfs(int(file.Fd()))
	}
	return file.Sync()
}
