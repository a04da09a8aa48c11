//go:build !linux

package fingerprint

// Cores knows of none.
func Cores() []int { return nil }
