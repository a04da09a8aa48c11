package agent

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/pannier-io/pannier/internal/sandbox"
	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/plugins/local"
	"github.com/pannier-io/pannier/structs"
)

// devPluginID is what volumes call the built-in plugin of a development agent.
const devPluginID = "local"

// makeDataDir lets others pass through the folder, as tasks that are not root must, but not list it.
func (a *Agent) makeDataDir() (err error) {
	if a.config.DataDir != "" {
		if err := os.MkdirAll(a.config.DataDir, 0o711); err != nil {
			return fmt.Errorf("data_dir: %w", err)
		}
		return nil
	}
	if a.config.DataDir, err = sandbox.TempDir(); err != nil {
		return err
	}
	a.temporary = true
	a.onStop(func() error { return sandbox.RemoveAll(a.config.DataDir) })
	return nil
}

// startDevPlugin returns once the plugin listens, having named it to the client.
func (a *Agent) startDevPlugin() error {
	if _, taken := a.config.Client.CSIPlugins[devPluginID]; taken {
		return nil
	}
	socket, err := a.servePlugin(devPluginID, local.Config{
		Dir:      filepath.Join(a.config.DataDir, "volumes"),
		StateDir: a.config.DataDir, // so that removing the data folder starts afresh
		NodeID:   a.config.Name,
	})
	if err != nil {
		return err
	}
	if a.config.Client.CSIPlugins == nil {
		a.config.Client.CSIPlugins = map[string]agentconfig.CSIPlugin{}
	}
	a.config.Client.CSIPlugins[devPluginID] = agentconfig.CSIPlugin{Type: string(structs.PluginMonolith), Endpoint: socket}
	return nil
}
