package mounts

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/testenv"
)

func TestFlushWritesOutADeviceAndAFileSystemAsRoot(t *testing.T) {
	testenv.RequireLoopDevices(t)
	dir := t.TempDir()
	image, root := filepath.Join(dir, "image"), t.TempDir()
	run := func(args ...string) string {
		output, err := exec.Command(args[0], args[1:]...).CombinedOutput()
		must.NoError(t, err, must.Sprint(string(output)))
		return strings.TrimSpace(string(output))
	}
	h := &helper{patience: helperPatience}
	defer h.close()
	// The file stays open, as closing a device would write it out.
	check := func(volume, file, text string) {
		open, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE, 0o600)
		must.NoError(t, err)
		defer open.Close()
		_, err = open.WriteString(text)
		must.NoError(t, err)
		must.NoError(t, h.run(t.Context(), Call{Kind: callFlush, Path: volume}))
		disk, err := os.ReadFile(image)
		must.NoError(t, err)
		must.True(t, strings.Contains(string(disk), text))
	}
	must.NoError(t, os.WriteFile(image, make([]byte, 2<<20), 0o600))
	device := run(testenv.RequireProgram(t, "losetup"), "--find", "--show", image)
	defer run("losetup", "--detach", device)
	check(device, device, "on the device")
	run("mkfs.ext4", "-q", device)
	run("mount", device, root)
	defer run("umount", root)
	check(root, filepath.Join(root, "file"), "in a file")
	must.ErrorIs(t, h.run(t.Context(), Call{Kind: callFlush, Path: filepath.Join(dir, "missing")}), os.ErrNotExist)
}
