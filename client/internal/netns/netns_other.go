//go:build !linux

package netns

import "errors"

// Make needs Linux.
func Make(string) error { return errors.ErrUnsupported }

// Exists is never true.
func Exists(string) bool { return false }

// Remove has nothing to do.
func Remove(string) error { return nil }
