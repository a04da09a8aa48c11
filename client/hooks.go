package client

import (
	"path/filepath"

	"github.com/pannier-io/pannier/client/artifacts"
	"github.com/pannier-io/pannier/client/copiers"
	"github.com/pannier-io/pannier/client/cores"
	"github.com/pannier-io/pannier/client/devices"
	"github.com/pannier-io/pannier/client/fingerprint"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/identity"
	"github.com/pannier-io/pannier/client/internal/notes"
	"github.com/pannier-io/pannier/client/payload"
	"github.com/pannier-io/pannier/client/plugintask"
	"github.com/pannier-io/pannier/client/stickydisk"
	"github.com/pannier-io/pannier/client/templates"
	"github.com/pannier-io/pannier/client/vault"
	"github.com/pannier-io/pannier/client/volumes"
)

// hooks returns the node's hooks in the order of their start steps.
func (c *Client) hooks(config Config) []hook.Hook {
	key := notes.NewKey(c.identity.Secret)
	sessions := &vault.Sessions{Vault: config.Vault, Sign: c.signIdentity, Notes: key}
	rendering := templates.Config{Servers: c.servers, Notes: key, Denied: config.DeniedFunctions, Consul: config.Consul, Vault: config.Vault, VaultToken: sessions.Token}
	if !config.ShareConsulToken {
		rendering.Consul.Token = ""
	}
	return append([]hook.Hook{
		c.leases.Hook(),
		c.pauses.Hook(),
		stickydisk.Hook(diskNode{c}),
		c.networks.Hook(),
		cores.Hook(without(fingerprint.Cores(), config.KeptCores)),
		devices.Hook(config.Devices),
		plugintask.Hook(c.plugins, c.mounts, filepath.Join(config.StateDir, "csi", "plugins")),
		copiers.Hook(c.copierConfig(config)),
		early(identity.Hook(identity.Config{Sign: c.signIdentity, DialAPI: c.DialHTTP, Notes: key})),
		early(sessions.Hook()),
		payload.Hook(),
		early(artifacts.Hook(config.Artifacts, config.AllocDir)), // before the templates, whose source may be one
		early(templates.Hook(rendering)),                         // after all that adds to the environment
		c.services.Hook(),
		c.meter.Hook(),
		volumes.Hook(c.mounts), // last, so that nothing waits between the check of a mount and the launch
	}, config.testHooks...)
}

func early(h hook.Hook) hook.Hook {
	h.Early = true
	return h
}
