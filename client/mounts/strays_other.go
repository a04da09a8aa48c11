//go:build !linux

package mounts

import "errors"

// Only Linux mounts volumes.

func makePrivate(string) error                     { return errors.ErrUnsupported }
func unmountPath(string) error                     { return errors.ErrUnsupported }
func deviceOrigins(string) []origin                { return nil }
func otherNamespaces(...string) map[int]mountTable { return nil }
