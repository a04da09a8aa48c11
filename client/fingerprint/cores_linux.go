package fingerprint

import "golang.org/x/sys/unix"

// Cores returns the numbers of the processors that the agent may use.
func Cores() (cores []int) {
	var set unix.CPUSet
	_ = unix.SchedGetaffinity(0, &set) // leaves it empty
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores
}
