package workload

import (
	"cmp"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// PluginConfig is a task's csi_plugin block.
type PluginConfig struct {
	ID                            structs.PluginID
	Type                          structs.PluginType
	MountDir, StagePublishBaseDir string
	HealthTimeout                 time.Duration
}

// Clashes reports whether both would play one role of one plugin, and so cannot share a node.
func (p *PluginConfig) Clashes(other *PluginConfig) bool {
	return p.ID == other.ID && (p.Type.Provides(other.Type) || other.Type.Provides(p.Type))
}

func (p *PluginConfig) validate() error {
	if p == nil {
		return nil
	}
	return cmp.Or(
		structs.Required(structs.ValidateID, "id", string(p.ID)),
		oneOf("type", p.Type, structs.PluginController, structs.PluginNode, structs.PluginMonolith),
		structs.Optional(validatePath, "mount_dir", p.MountDir),
		structs.Optional(validatePath, "stage_publish_base_dir", p.StagePublishBaseDir),
		validateDuration("health_timeout", p.HealthTimeout),
	)
}
