//go:build linux

package harness

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/testenv"
)

const (
	// programsVariable tells a test binary that it runs in a network of its own, and where the programs have been built.
	programsVariable = "PANNIER_TEST_PROGRAMS"
	// Interface has Address in such a network, whose resolver is at NameServer.
	Interface, Address, NameServer = "wire", "10.99.0.1", "127.0.0.53"
)

// InOwnNetwork runs the test again in new network and mount namespaces, with no way out, and reports whether this is that run.
// It is for a test whose agents make bridges and firewall rules.
func InOwnNetwork(t *testing.T) bool {
	if os.Getenv(programsVariable) != "" {
		return true
	}
	t.Parallel()
	testenv.RequireRoot(t)
	for _, program := range []string{"ip", "iptables", "/usr/lib/cni/bridge"} {
		testenv.RequireProgram(t, program)
	}
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.timeout=5m")
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), programsVariable+"="+programs), &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	output, err := cmd.CombinedOutput()
	must.NoError(t, err, must.Sprint(string(output)))
	return false
}

func makeNetwork() error {
	script := fmt.Sprintf(`ip link set lo up; ip link add %[1]s type bridge; ip address add %[2]s/24 dev %[1]s; ip link set %[1]s up
		mount -t tmpfs tmpfs /run; mkdir -p "$(dirname "$(readlink -m /etc/resolv.conf)")"; [ -e /etc/resolv.conf ] || touch /etc/resolv.conf
		echo nameserver %[3]s > /run/resolver; mount --bind /run/resolver /etc/resolv.conf`, Interface, Address, NameServer)
	if output, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		return fmt.Errorf("make the test's network: %w: %s", err, output)
	}
	return nil
}
