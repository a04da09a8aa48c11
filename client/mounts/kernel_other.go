//go:build !linux

package mounts

import (
	"errors"

	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/client/mounts/policy"
)

// Only Linux mounts volumes.

func ask(string, *mountinfo.Info) error { return errors.ErrUnsupported }

func flush(string) error { return errors.ErrUnsupported }

func (kernel) MakePrivate(string) error                            { return errors.ErrUnsupported }
func (kernel) Unmount(string) error                                { return errors.ErrUnsupported }
func (kernel) ForceUnmount(string) error                           { return errors.ErrUnsupported }
func (kernel) DeviceOrigins(string) []policy.Origin                { return nil }
func (kernel) OtherNamespaces(...string) map[int]policy.MountTable { return nil }
