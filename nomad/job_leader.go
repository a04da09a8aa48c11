package nomad

import "context"

// jobLoops is the server's part in jobs.
type jobLoops struct{}

// setUpJobs runs once, before the server serves.
func (s *Server) setUpJobs() {}

// runScheduler runs for one term, until the context ends.
func (s *Server) runScheduler(context.Context) {}
