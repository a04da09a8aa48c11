package command

import (
	"cmp"
	"os"
	"os/signal"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/plugins/local"
)

var pluginLocal = &spec{
	name:    "plugin local",
	summary: "Run the built-in CSI plugin",
	about: `It is controller and node in one, and keeps its volumes in a folder on one machine or shared by several.
		Run it as a task with a csi_plugin block, or name its socket in the agent's file.`,
	examples: []string{"plugin local -dir /srv/volumes -endpoint /run/pannier/local.sock"},
	offline:  true,
	setup: func(f *flags) action {
		var config local.Config
		f.StringVar(&config.Dir, "dir", "", "Keep the volumes in `DIR`. Required.")
		f.StringVar(&config.StateDir, "state-dir", "", "Remember in `DIR` which folder holds the volumes. The default is beside the folder and its mount points.")
		f.StringVar(&config.Endpoint, "endpoint", "", "Listen on the socket at `PATH`. The default is $CSI_ENDPOINT.")
		f.StringVar(&config.NodeID, "node-id", "", "Call this node `NAME`. The default is the host name.")
		f.StringVar((*string)(&config.Kind), "kind", "", "Make volumes of this `KIND`, directory or image. The default is image where loop devices work.")
		f.Int64Var(&config.MaxVolumes, "max-volumes", 0, "Attach at most `N` volumes to this node.")
		topology := f.pairs("topology", "Place this node in the segment `KEY=VALUE`.")
		return func(c *call, _ []string) (err error) {
			if config.Topology, err = topology.toMap("-topology"); err != nil {
				return err
			}
			config.Endpoint = cmp.Or(config.Endpoint, c.env.lookup("CSI_ENDPOINT"))
			if config.Dir == "" || config.Endpoint == "" {
				return usagef("-dir is required, and so is -endpoint unless CSI_ENDPOINT is set")
			}
			config.Logger = hclog.New(&hclog.LoggerOptions{Name: "local", Output: c.env.Stderr})
			ctx, stop := signal.NotifyContext(c.ctx, os.Interrupt, syscall.SIGTERM)
			defer stop()
			return local.Serve(ctx, config)
		}
	},
}
