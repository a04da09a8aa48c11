//go:build !linux

package stickydisk

import "syscall"

func syncFileSystem(string) error { return syscall.Sync() }
