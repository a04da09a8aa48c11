package nomad

import "context"

// WhileLeading returns a context that also ends with this server's present term as leader, at once if it has none.
func (s *Server) WhileLeading(ctx context.Context) (context.Context, context.CancelFunc) {
	if t := s.term.Load(); t != nil {
		return whileBoth(ctx, t.ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx, cancel
}
