// Package volumes takes the requests about volumes, their classes and snapshots. A request records a wish and waits for
// the volume watcher, which this package runs while the server leads, to carry it out.
package volumes

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/volumewatcher"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// Nodes reaches the plugins on a node. errs.Unavailable means that no call was made.
type Nodes interface {
	CallController(context.Context, structs.NodeID, *structs.ControllerCall) (*structs.ControllerResult, error)
	ExpandOnNode(context.Context, structs.NodeID, *structs.NodeExpandCall) error
}

// Service serves the requests about volumes.
type Service struct {
	cluster  leader.Cluster
	keys     *keyring.Service
	settings structs.StorageSettings
	watcher  *volumewatcher.Watcher
}

// New returns the service of one server.
func New(cluster leader.Cluster, nodes Nodes, keys *keyring.Service, settings structs.StorageSettings, logger hclog.Logger, metrics prometheus.Registerer) *Service {
	watched := struct {
		leader.Cluster
		Nodes
	}{cluster, opening{nodes, keys}}
	return &Service{cluster, keys, settings, volumewatcher.New(watched, settings, logger, metrics)}
}

// Lead runs the watcher for the term.
func (s *Service) Lead(term leader.Term) {
	term.Go(func() {
		defer term.Subscribe(s.watcher.Notify)()
		s.watcher.Run(term.Context())
	})
}

// Explain says what a volume is doing and why, or returns nil if there is none. Any server can.
func (s *Service) Explain(snap *state.Snapshot, key structs.VolumeKey) *structs.Explanation {
	return volumewatcher.Explain(snap, key, s.watcher.Conditions())
}

// Forecaster says what becomes of volumes if their nodes die. timeout is the silence after which a node is down.
func (s *Service) Forecaster(snap *state.Snapshot, timeout time.Duration) volumewatcher.Forecaster {
	return volumewatcher.Forecaster{Snap: snap, Conditions: s.watcher.Conditions(), Timeout: timeout}
}

// Steps returns a volume's unfinished steps. Its cost does not depend on the claims that are simply in use.
func (s *Service) Steps(snap *state.Snapshot, key structs.VolumeKey) []structs.PendingStep {
	return volumewatcher.Steps(snap, key, s.watcher.Conditions())
}

// AllSteps returns the steps that an explanation of the volume shows.
func (s *Service) AllSteps(snap *state.Snapshot, key structs.VolumeKey) []structs.PendingStep {
	return volumewatcher.AllSteps(snap, key, s.watcher.Conditions())
}
