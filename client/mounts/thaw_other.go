//go:build !linux

package mounts

import "github.com/pannier-io/pannier/structs"

// Thaw does nothing, as only Linux mounts volumes.
func (*Manager) Thaw(structs.PluginID) {}
