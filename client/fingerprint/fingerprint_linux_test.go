package fingerprint

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func TestWhatIsNotGivenIsMeasured(t *testing.T) {
	machine := Measure(t.TempDir(), structs.NodeResources{CPU: 1234})
	must.Eq(t, "1234", machine.Attributes["cpu.totalcompute"])
	must.Positive(t, machine.Resources.MemoryMB)
	must.Positive(t, machine.Resources.DiskMB)
	must.MapContainsKeys(t, machine.Attributes, []string{"kernel.name", "kernel.version", "cpu.arch", "cpu.numcores", "os.name", "unique.hostname"})
}

func TestAddressIsOfTheNamedInterface(t *testing.T) {
	address, err := Address("lo")
	must.NoError(t, err)
	must.Eq(t, "127.0.0.1", address)
	_, err = Address("no-such-device")
	must.ErrorContains(t, err, `network_interface "no-such-device"`)
}
