package command

import (
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/structs"
)

var agentCommand = &spec{
	name:    "agent",
	summary: "Run a server, a client, or both",
	about: `Flags go over the files. SIGINT and SIGTERM stop the agent and leave its tasks running, unless the machine
		is going down or drain_on_shutdown applies; SIGHUP reloads the
		certificates and the log level, and reopens the log file.

		With -dev it is a whole cluster for trying things out: server, client and the built-in plugin under the ID
		"local". It needs no root where user namespaces are allowed. On exit it stops its tasks and, unless
		it was given a data folder, removes all its data.`,
	examples: []string{"agent -dev", "agent -config /etc/pannier.d"},
	offline:  true,
	setup: func(f *flags) action {
		options := f.agentOptions()
		return func(c *call, _ []string) error { return runAgent(c, options) }
	},
}

// agentOptions are an agent's flags. Each of those that a file could also set is kept as an edit.
type agentOptions struct {
	dev   bool
	paths *[]string
	meta  *pairs
	edits []func(*agentconfig.Config)
}

// override declares flags that take effect only if they are given.
func override[T any](o *agentOptions, f *flags, declare func(string, T, string) *T) func(name, usage string, edit func(*agentconfig.Config, T)) {
	return func(name, usage string, edit func(*agentconfig.Config, T)) {
		var zero T
		value := declare(name, zero, usage)
		o.edits = append(o.edits, func(c *agentconfig.Config) {
			if f.given(name) {
				edit(c, *value)
			}
		})
	}
}

func (f *flags) agentOptions() *agentOptions {
	type config = *agentconfig.Config
	o := &agentOptions{
		paths: f.list("config", "Read the file, or the .hcl and .json files of the folder, at `PATH`."),
		meta:  f.pairs("meta", "Give the node the metadata `KEY=VALUE`."),
	}
	f.BoolVar(&o.dev, "dev", false, "Run a whole cluster in this process.")
	text, number, on := override(o, f, f.String), override(o, f, f.Int), override(o, f, f.Bool)

	text("node", "Call this agent `NAME`, not by the host name.", func(c config, v string) { c.Name = v })
	text("region", "Call the cluster `NAME`.", func(c config, v string) { c.Region = v })
	text("dc", "Be in the datacenter `NAME`.", func(c config, v string) { c.Datacenter = v })
	text("data-dir", "Keep state in `DIR`.", func(c config, v string) { c.DataDir = v })
	text("bind", "Listen on `ADDRESS`, not on loopback.", func(c config, v string) { c.BindAddr = v })
	text("log-level", "Log at `LEVEL`: trace, debug, info, warn, error or off.", func(c config, v string) { c.LogLevel = v })
	on("log-json", "Log in JSON.", func(c config, v bool) { c.LogJSON = v })
	on("acl-enabled", "Turn access control on.", func(c config, v bool) { c.ACL.Enabled = v })

	on("server", "Be a server.", func(c config, v bool) { c.Server.Enabled = v })
	number("bootstrap-expect", "Form a cluster once `N` servers have met.", func(c config, v int) { c.Server.BootstrapExpect = v })
	join, retryJoin := f.list("join", "The same as -retry-join `ADDRESS`."), f.list("retry-join", "Join the server at `ADDRESS`, trying until it answers.")
	o.edits = append(o.edits, func(c config) {
		c.Server.ServerJoin.RetryJoin = slices.Concat(c.Server.ServerJoin.RetryJoin, *join, *retryJoin)
		c.Client.ServerJoin.RetryJoin = slices.Concat(c.Client.ServerJoin.RetryJoin, *join, *retryJoin)
	})
	override(o, f, f.Duration)("retry-interval", "Try to join every `DURATION`.", func(c config, v time.Duration) { c.Server.ServerJoin.RetryInterval = v })

	on("client", "Be a client, which runs tasks.", func(c config, v bool) { c.Client.Enabled = v })
	text("servers", "Work for the servers in the comma-separated `LIST`.", func(c config, v string) { c.Client.Servers = strings.Split(v, ",") })
	text("node-class", "Give the node the class `NAME`.", func(c config, v string) { c.Client.NodeClass = v })
	text("node-pool", "Put the node in the pool `NAME`.", func(c config, v string) { c.Client.NodePool = v })
	text("network-interface", "Give tasks ports on the interface `NAME`.", func(c config, v string) { c.Client.NetworkInterface = v })
	text("state-dir", "Keep the client's state in `DIR`.", func(c config, v string) { c.Client.StateDir = v })
	text("alloc-dir", "Keep allocations' folders in `DIR`.", func(c config, v string) { c.Client.AllocDir = v })
	o.edits = append(o.edits, func(c config) {
		for name, keys := range keysOfFlags {
			if f.given(name) {
				c.SetByFlag(keys...)
			}
		}
	})
	return o
}

// keysOfFlags are the keys under which a flag's bad value is reported.
var keysOfFlags = map[string][]string{
	"region": {"region"}, "dc": {"datacenter"}, "data-dir": {"data_dir"}, "bind": {"bind_addr"}, "log-level": {"log_level"},
	"bootstrap-expect": {"server.bootstrap_expect"}, "retry-interval": {"server.server_join.retry_interval"},
	"join": {"server.server_join", "client.servers"}, "retry-join": {"server.server_join", "client.servers"},
	"acl-enabled": {"acl.enabled"}, "servers": {"client.servers"}, "network-interface": {"client.network_interface"},
}

// load reads the files afresh and puts the flags over them.
func (o *agentOptions) load() (*agentconfig.Config, []string, error) {
	base := agentconfig.Default()
	if o.dev {
		base = agentconfig.Dev()
	}
	config, warnings, err := agentconfig.Load(base, *o.paths...)
	if err != nil {
		return nil, nil, err
	}
	for _, edit := range o.edits {
		edit(config)
	}
	meta, err := o.meta.toMap("-meta")
	if err != nil {
		return nil, nil, err
	}
	config.Client.Meta = structs.Overlay(config.Client.Meta, meta)
	more, err := config.Finish()
	return config, append(warnings, more...), err
}
