package nomad

import "context"

// volumeLoops is the server's part in volumes.
type volumeLoops struct{}

// setUpVolumes runs once, before the server serves.
func (s *Server) setUpVolumes() {}

// runVolumes runs for one term, until the context ends.
func (s *Server) runVolumes(context.Context) {}
