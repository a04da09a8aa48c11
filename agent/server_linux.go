package agent

import (
	"errors"
	"time"

	"context"
	"path/filepath"

	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/identity"
	"github.com/pannier-io/pannier/nomad/membership"
	"github.com/pannier-io/pannier/parse/aclrules"
	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/structs"
)

func (a *Agent) startServer() (err error) {
	c, s := a.config, nomad.DefaultConfig()
	s.Name, s.Region, s.Datacenter = c.Name, c.Region, c.Datacenter
	if !a.temporary {
		s.DataDir = filepath.Join(c.DataDir, "server")
	}
	s.BindAddr, s.AdvertiseAddr = c.Listen.RPC, c.Listen.AdvertiseRPC
	s.BootstrapExpect, s.Join, s.JoinInterval = c.Server.BootstrapExpect, c.Server.Join, c.Server.ServerJoin.RetryInterval
	s.ElectionTimeout *= time.Duration(c.Server.RaftMultiplier)
	s.MinHeartbeatTTL, s.HeartbeatGrace, s.FailoverHeartbeatTTL = c.Server.MinHeartbeatTTL, c.Server.HeartbeatGrace, c.Server.FailoverHeartbeatTTL
	s.NodeGCThreshold, s.JobGCThreshold, s.EvalGCThreshold = c.Server.NodeGCThreshold, c.Server.JobGCThreshold, c.Server.EvalGCThreshold
	s.Storage, s.SecretsKeyFile = storageSettings(c.Server.Storage), c.Server.SecretsKeyFile
	s.RPCHandshakeTimeout, s.RPCMaxConnsPerClient = c.Limits.RPCHandshakeTimeout, c.Limits.RPCMaxConnsPerClient
	s.ParsePolicy, s.Identity = aclrules.ParseStored, identity.Config{
		Issuer:        c.Server.OIDCIssuer,
		VaultAudience: c.Vault.DefaultIdentity.Audience, VaultTTL: c.Vault.DefaultIdentity.TTL,
	}
	s.Vault = vaultOf(c.Vault)
	s.Autopilot = membership.AutopilotConfig(c.Autopilot)
	s.TLS, s.Authority, s.Logger, s.Registerer = a.rpcCredentials, a.authority, a.root, a.metrics

	if a.server, err = nomad.New(s); err != nil {
		return err
	}
	a.onStop(a.server.Shutdown)
	if c.TLS.RPCUnstated && a.server.HasACLs() {
		return errors.New("the cluster has ACLs, which any program on this machine could go round at the RPC port: set acl { enabled = true } again, or tls { rpc = false } if you trust them all")
	}
	a.run(func(ctx context.Context) error {
		select {
		case <-ctx.Done():
			return nil
		case <-a.server.Done():
			return a.server.Err()
		}
	})
	return nil
}

func storageSettings(given agentconfig.Storage) structs.StorageSettings {
	settings := structs.StorageSettings{
		DeferredDelete: given.DeferredDelete,
		KeepReplaced:   given.KeepReplaced,
		Defaults:       structs.PluginSettings(given.StorageSettings),
		Plugins:        map[structs.PluginID]structs.PluginSettings{},
	}
	for id := range given.Plugins {
		settings.Plugins[structs.PluginID(id)] = structs.PluginSettings(given.For(id))
	}
	return settings
}
