//go:build !linux

package mounts

import (
	"errors"

	"github.com/pannier-io/pannier/structs"
)

// Share fails: only Linux has shared mounts.
func (m *Manager) Share(structs.PluginID) error { return errors.ErrUnsupported }

// Unshare has nothing to undo.
func (m *Manager) Unshare(structs.PluginID) {}
