//go:build !linux

package local

import (
	"context"
	"errors"
)

// Serve always fails: the plugin mounts with Linux system calls.
func Serve(_ context.Context, config Config) error {
	if _, err := config.withDefaults(); err != nil {
		return err
	}
	return errors.New("the local plugin runs only on Linux")
}
