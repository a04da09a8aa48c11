// Package builtin makes the drivers that come with Pannier. A binary that imports
// it can serve as its own task supervisor, with no help from main or TestMain.
package builtin

import (
	"maps"
	"slices"

	"github.com/pannier-io/pannier/client/drivers"
)

// New returns the drivers that the configuration allows, by name. They hold
// nothing that needs closing. There are none except on Linux.
func New(config drivers.Config) map[string]drivers.Driver {
	offered := all(config)
	maps.DeleteFunc(offered, func(name string, _ drivers.Driver) bool {
		unlisted := len(config.Allowlist) > 0 && !slices.Contains(config.Allowlist, name)
		return unlisted || slices.Contains(config.Denylist, name)
	})
	return offered
}
