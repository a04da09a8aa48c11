// Package testenv tells tests what the machine can do. A test that lacks
// something skips and says why, or fails where CI has forbidden skipping.
package testenv

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pannier-io/pannier/internal/sandbox"
)

// noSkipVariable is set by CI, which installs all that the tests need.
const noSkipVariable = "PANNIER_TEST_NO_SKIP"

var errNoMounts = errors.New("TestMain did not call testenv.Isolate")

// Isolate moves the test binary into mount and PID namespaces of its own, and a
// user namespace if it is not root, so that even a crash leaves no mount or
// process behind. Call it from TestMain before m.Run, but after any code that
// lets the binary act as a helper process.
func Isolate() { errNoMounts = sandbox.Enter() }

// Skip skips the test for the given reason, or fails it if CI allows no skips.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	reason := fmt.Sprintf(format, args...)
	if os.Getenv(noSkipVariable) != "" {
		t.Fatalf("%s (and %s forbids skipping)", reason, noSkipVariable)
	}
	t.Skip(reason)
}

// RequireMounts needs Isolate to have succeeded.
func RequireMounts(t testing.TB) {
	t.Helper()
	if errNoMounts != nil {
		Skip(t, "needs to mount: %v", errNoMounts)
	}
}

// IsRoot reports whether the process is root with other users to turn into,
// which the root of a one-user namespace is not.
func IsRoot() bool {
	uidMap, _ := os.ReadFile("/proc/self/uid_map") // absent on a kernel with no user namespaces
	fields := strings.Fields(string(uidMap))
	oneUser := len(fields) == 3 && fields[2] == "1"
	return os.Geteuid() == 0 && !oneUser
}

// RequireRoot needs the real root: for cgroups, devices or other users.
func RequireRoot(t testing.TB) {
	t.Helper()
	if !IsRoot() {
		Skip(t, "needs root")
	}
}

// RequireLoopDevices needs all that it takes to mount and grow an ext4 image.
func RequireLoopDevices(t testing.TB) {
	t.Helper()
	RequireRoot(t)
	RequireMounts(t)
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		Skip(t, "needs loop devices: %v", err)
	}
	defer control.Close()
	RequireProgram(t, "mkfs.ext4")
	RequireProgram(t, "resize2fs")
}

// RequireProgram returns the path of the first of the names that is on PATH.
func RequireProgram(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Skip(t, "needs %s on PATH", strings.Join(names, " or "))
	return ""
}

// HasLoopDevices is for a test that can do without them.
func HasLoopDevices() bool {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	return err == nil && control.Close() == nil
}

// FindPostgreSQL returns the folder of the server's programs, which Debian keeps off PATH.
func FindPostgreSQL() (string, error) {
	const pattern = "/usr/lib/postgresql/*/bin/postgres"
	servers, _ := filepath.Glob(pattern) // the pattern is valid
	if len(servers) == 0 {
		return "", fmt.Errorf("needs Debian's postgresql package: there is no %s", pattern)
	}
	return filepath.Dir(servers[len(servers)-1]), nil
}

// RequirePostgreSQL is FindPostgreSQL for a test.
func RequirePostgreSQL(t testing.TB) string {
	t.Helper()
	programs, err := FindPostgreSQL()
	if err != nil {
		Skip(t, "%v", err)
	}
	return programs
}

// RequireBrowser returns the path of Chromium or Chrome.
func RequireBrowser(t testing.TB) string {
	t.Helper()
	return RequireProgram(t, "chromium", "chromium-browser", "google-chrome")
}

// RequireDaemon returns the address (unix://…) of a "docker" or "podman" daemon that tests may fill
// with images and containers. It must be named in PANNIER_TEST_DOCKER_HOST or PANNIER_TEST_PODMAN_HOST, so
// that no test touches the developer's own. The daemon cannot see mounts made after Isolate.
func RequireDaemon(t testing.TB, name string) string {
	t.Helper()
	variable := "PANNIER_TEST_" + strings.ToUpper(name) + "_HOST"
	host := os.Getenv(variable)
	socket, ok := strings.CutPrefix(host, "unix://")
	if !ok {
		Skip(t, "needs a %s daemon: set %s to unix:///path/to/socket", name, variable)
	}
	conn, err := net.Dial("unix", socket)
	if err != nil {
		Skip(t, "needs a %s daemon: %v", name, err)
	}
	defer conn.Close()
	return host
}
