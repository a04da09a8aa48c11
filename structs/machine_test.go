package structs

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestLikeness(t *testing.T) {
	was := Machine{Run: "run", Boot: "boot", Firmware: "uuid", Network: "net", Folder: "/data"}
	for name, c := range map[string]struct {
		change  func(*Machine)
		address string
		want    MachineMatch
	}{
		"agent restarted":               {func(*Machine) {}, "old", SameKernel},
		"and the address has changed":   {func(*Machine) {}, "new", SameKernel},
		"rebooted":                      {func(m *Machine) { m.Boot = "2" }, "new", SameFirmware},
		"rebooted, with no UUID":        {func(m *Machine) { m.Boot, m.Firmware = "2", "" }, "old", SameAddress},
		"moved, with no UUID":           {func(m *Machine) { m.Boot, m.Firmware = "2", "" }, "new", OtherMachine},
		"clone that keeps the address":  {func(m *Machine) { m.Boot, m.Firmware = "2", "2" }, "old", OtherMachine},
		"container on the same kernel":  {func(m *Machine) { m.Network = "2" }, "new", OtherMachine},
		"container restarted":           {func(m *Machine) { m.Network = "2" }, "old", SameAddress},
		"folder copied on the machine":  {func(m *Machine) { m.Folder = "/copy" }, "old", OtherMachine},
		"agent that has been displaced": {func(m *Machine) { m.Run = "displaced" }, "old", OtherMachine},
	} {
		node, now := &Node{Machine: was, DisplacedRun: "displaced", Info: NodeInfo{Address: "old"}}, was
		now.Run = "next"
		c.change(&now)
		must.Eq(t, c.want, node.MatchMachine(now, c.address), must.Sprint(name))
	}
}
