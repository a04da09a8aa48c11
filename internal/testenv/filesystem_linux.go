package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// MountNew makes a file system of the kind and size in an image beside the folder, and mounts it there. The folder must be below one that is unmounted at the end, as ShortDir is.
func MountNew(t testing.TB, kind, folder string, size int64) {
	t.Helper()
	RequireLoopDevices(t)
	image := folder + ".img"
	mkfs := RequireProgram(t, "mkfs."+kind)
	if err := os.WriteFile(image, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(image, size); err != nil {
		t.Fatal(err)
	}
	for _, command := range [][]string{{mkfs, "-q", image}, {"mount", "-o", "loop,X-mount.mkdir", image, folder}} {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v: %s", command, err, output)
		}
	}
}
