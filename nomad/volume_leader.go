package nomad

import (
	"context"
	"time"

	"github.com/pannier-io/pannier/nomad/volumewatcher"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// volumeLoops is the server's part in volumes.
type volumeLoops struct{ watcher *volumewatcher.Watcher }

// setUpVolumes runs once, before the server serves.
func (s *Server) setUpVolumes() {
	s.watcher = volumewatcher.New(watchedCluster{s}, s.config.Storage, s.logger.Named("volumes"), s.config.Registerer)
}

// runVolumes runs for one term, until the context ends.
func (s *Server) runVolumes(ctx context.Context) {
	unsubscribe := s.Subscribe(s.watcher.Notify)
	defer unsubscribe()
	s.watcher.Run(ctx)
}

// watchedCluster lends the watcher methods that the server does not export.
type watchedCluster struct{ server *Server }

func (c watchedCluster) Snapshot() *state.Snapshot { return c.server.State().Snapshot() }
func (c watchedCluster) Now() time.Time            { return c.server.now() }

func (c watchedCluster) Commit(ctx context.Context, cmd state.Command) (*state.Changes, error) {
	return c.server.commit(ctx, cmd)
}

func (c watchedCluster) CallController(ctx context.Context, node structs.NodeID, call *structs.ControllerCall) (*structs.ControllerResult, error) {
	return c.server.callController(ctx, node, call)
}

func (c watchedCluster) ExpandOnNode(ctx context.Context, node structs.NodeID, call *structs.NodeExpandCall) error {
	return c.server.expandOnNode(ctx, node, call)
}

// ExplainVolume says what a volume is doing and why, or returns nil if there is none. Any server can.
func (s *Server) ExplainVolume(snap *state.Snapshot, key structs.VolumeKey) *structs.Explanation {
	return volumewatcher.Explain(snap, key, s.watcher.Conditions())
}

// VolumeSteps returns a volume's unfinished steps. Its cost does not depend on the claims that are simply in use.
func (s *Server) VolumeSteps(snap *state.Snapshot, key structs.VolumeKey) []structs.PendingStep {
	return volumewatcher.Steps(snap, key, s.watcher.Conditions())
}
