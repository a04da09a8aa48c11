// Package fingerprint measures the machine that the agent runs on. It reads only
// local files and interfaces, and asks nothing of the network.
package fingerprint

import (
	"cmp"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/version"
	"github.com/pannier-io/pannier/structs"
)

const (
	// nomadVersion is the release whose interface Pannier offers, for jobs that constrain it.
	nomadVersion = "1.11.3"
	// guessedMHz stands in where the kernel does not tell the processors' speed.
	guessedMHz = 1000
)

// Machine is what was measured.
type Machine struct {
	Resources structs.NodeResources
	// Attributes have Nomad's names.
	Attributes map[string]string
}

// Measure describes the machine, with the disk that holds dir. Resources that
// given sets are taken as they are.
func Measure(dir string, given structs.NodeResources) Machine {
	cpuInfo, cores := readFields("/proc/cpuinfo", ":"), int64(runtime.NumCPU())
	maxKHz, _ := os.ReadFile("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq")
	mhz := cmp.Or(leadingNumber(string(maxKHz))/1000, leadingNumber(cpuInfo["cpu MHz"]), guessedMHz)
	var disk unix.Statfs_t
	_ = unix.Statfs(dir, &disk)                                                         // leaves zeros
	diskBytes := func(blocks uint64) int64 { return int64(blocks) * int64(disk.Bsize) } //nolint:unconvert // the type differs between platforms
	resources := structs.NodeResources{
		CPU:      cmp.Or(given.CPU, mhz*cores),
		MemoryMB: cmp.Or(given.MemoryMB, leadingNumber(readFields("/proc/meminfo", ":")["MemTotal"])>>10),
		DiskMB:   cmp.Or(given.DiskMB, diskBytes(disk.Bavail)>>20),
	}

	var kernel unix.Utsname
	_ = unix.Uname(&kernel) // leaves blanks
	release := readFields("/etc/os-release", "=")
	attributes := map[string]string{
		"kernel.name": runtime.GOOS, "kernel.version": unix.ByteSliceToString(kernel.Release[:]),
		"kernel.arch": unix.ByteSliceToString(kernel.Machine[:]), "unique.hostname": unix.ByteSliceToString(kernel.Nodename[:]),
		"os.name": cmp.Or(release["ID"], runtime.GOOS), "os.version": release["VERSION_ID"],
		"cpu.arch": runtime.GOARCH, "cpu.modelname": cpuInfo["model name"],
		"nomad.version": nomadVersion, "pannier.version": version.Number(),
	}
	for name, number := range map[string]int64{
		"cpu.numcores": cores, "cpu.frequency": mhz, "cpu.totalcompute": resources.CPU, "memory.totalbytes": resources.MemoryMB << 20,
		"unique.storage.bytestotal": diskBytes(disk.Blocks), "unique.storage.bytesfree": diskBytes(disk.Bavail),
	} {
		attributes[name] = strconv.FormatInt(number, 10)
	}
	for name, value := range attributes {
		if value == "" {
			delete(attributes, name)
		}
	}
	return Machine{Resources: resources, Attributes: attributes}
}

// readFields reads a file of named values, keeping the first of each. A missing file has none.
func readFields(path, separator string) map[string]string {
	text, _ := os.ReadFile(path)
	fields := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, separator)
		if name = strings.TrimSpace(name); fields[name] == "" {
			fields[name] = strings.Trim(strings.TrimSpace(value), `"`)
		}
	}
	return fields
}

// leadingNumber returns the digits that the text starts with, or zero.
func leadingNumber(text string) int64 {
	digits := text[:len(text)-len(strings.TrimLeft(text, "0123456789"))]
	number, _ := strconv.ParseInt(digits, 10, 64)
	return number
}
