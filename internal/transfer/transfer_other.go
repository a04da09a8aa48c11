//go:build !linux

package transfer

import "context"

// OnBtrfs reports whether the folder is on that file system.
func OnBtrfs(string) bool { return false }

// RemoveSnapshots has none to remove.
func RemoveSnapshots(context.Context, string) error { return nil }
