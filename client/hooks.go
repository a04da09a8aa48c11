package client

import (
	"path/filepath"

	"github.com/pannier-io/pannier/client/copiers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/plugintask"
	"github.com/pannier-io/pannier/client/stickydisk"
	"github.com/pannier-io/pannier/client/templates"
	"github.com/pannier-io/pannier/client/volumes"
)

// hooks returns the node's hooks in the order of their start steps.
func (c *Client) hooks(config Config) []hook.Hook {
	return append([]hook.Hook{
		c.leases.Hook(),
		c.pauses.Hook(),
		stickydisk.Hook(diskNode{c}),
		plugintask.Hook(c.plugins, c.mounts, filepath.Join(config.StateDir, "csi", "plugins")),
		copiers.Hook(c.copierConfig(config)),
		templates.Hook(),       // after all that adds to the environment
		volumes.Hook(c.mounts), // last, so that nothing waits between the check of a mount and the launch
	}, config.testHooks...)
}
