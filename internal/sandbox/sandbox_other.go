//go:build !linux

package sandbox

import "errors"

// Enter always fails: only Linux has namespaces.
func Enter() error { return errors.New("namespaces need Linux") }

func detach(string) error { return errors.ErrUnsupported }
