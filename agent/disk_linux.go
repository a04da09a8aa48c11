package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/pannier-io/pannier/client"
	"github.com/pannier-io/pannier/internal/sandbox"
	"github.com/pannier-io/pannier/plugins/csi"
	"github.com/pannier-io/pannier/plugins/local"
	"github.com/pannier-io/pannier/structs"
)

// diskNodeID is what every node is called in its own folder, whose attachments so outlast a change of name or identity.
const diskNodeID = "self"

// startDisk runs the plugin of the node's own disk, if it has one.
func (a *Agent) startDisk() error {
	c := a.config
	dir := c.Client.Disk.Dir
	if c.Dev {
		dir = cmp.Or(dir, filepath.Join(c.DataDir, "disk"))
	}
	if _, taken := c.Client.CSIPlugins[string(structs.DiskPlugin)]; taken || dir == "" {
		return nil
	}
	disk := &local.OwnDisk{}
	socket, err := a.servePlugin(structs.DiskPlugin, local.Config{Dir: dir, StateDir: c.DataDir, NodeID: diskNodeID, OwnDisk: disk})
	a.disk = &client.OwnDisk{Socket: socket, Dir: dir, Room: disk.Room}
	return err
}

// servePlugin runs the built-in plugin until the agent stops, and returns its socket once it listens.
func (a *Agent) servePlugin(id structs.PluginID, config local.Config) (socket string, err error) {
	if config.Endpoint, err = a.socketFor(id); err != nil {
		return "", err
	}
	ready := make(chan struct{})
	config.Logger, config.Ready = a.root.Named("plugin."+string(id)), func() { close(ready) }
	a.run(func(ctx context.Context) error { return local.Serve(ctx, config) })
	select {
	case <-a.failed:
		return "", fmt.Errorf("the built-in plugin %q did not start", id)
	case <-ready:
		return config.Endpoint, nil
	}
}

// socketFor prefers the data folder, which tasks do not see and no cleaner of temporary files visits.
func (a *Agent) socketFor(id structs.PluginID) (string, error) {
	name := string(id) + ".sock"
	if socket := filepath.Join(a.config.DataDir, "sockets", name); len(socket) <= csi.MaxSocketPath {
		return socket, nil
	}
	dir, err := sandbox.TempDir()
	if err != nil {
		return "", err
	}
	a.onStop(func() error { return os.RemoveAll(dir) })
	return filepath.Join(dir, name), os.Chmod(dir, 0o700)
}
