package fingerprint

import (
	"os"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
)

// placeholderUUIDs are what firmware gives when its maker has set none.
var placeholderUUIDs = []string{
	"00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff", "03000200-0400-0500-0006-000700080009",
}

// Identify returns what tells this machine, with the client's folder in dir, from a copy of it.
func Identify(dir string) structs.Machine {
	read := func(path string) string {
		text, _ := os.ReadFile(path) // only root may read the firmware's, and some machines have none
		return strings.ToLower(strings.TrimSpace(string(text)))
	}
	m := structs.Machine{Boot: read("/proc/sys/kernel/random/boot_id"), Folder: dir}
	if firmware := read("/sys/class/dmi/id/product_uuid"); !slices.Contains(placeholderUUIDs, firmware) {
		m.Firmware = firmware
	}
	m.Network, _ = os.Readlink("/proc/self/ns/net")
	return m
}
