package nomad

// Greet introduces the server to another, as retry_join would.
func (s *Server) Greet(address string) error { return s.greet(address) }
