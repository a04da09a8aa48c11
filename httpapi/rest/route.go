package rest

// A Route is one method on one path. POST serves wherever PUT does.
type Route struct {
	Pattern string
	Needs   Permission
	Serve   Handler
	Place   place
	// RawBody leaves the body, of any size, for the handler to read.
	RawBody bool
	// Websocket lets the handler call Call.Upgrade.
	Websocket bool
	// Commits promises that the handler changes nothing but by its commits, fails if one does, and may be repeated.
	// The leader then confirms its term only if nothing was committed, since a commit does that itself.
	Commits bool
	// OwnNode has the agent that is asked put its own node in the parameter node_id, if that is empty.
	OwnNode bool
}

// place says which agent answers.
type place uint8

const (
	// OnLeader gives way to any server for a read with ?stale.
	OnLeader place = iota
	OnLeaderOnly
	OnServer
	// OnCaughtUp is any server that has the state.
	OnCaughtUp
	OnAgent
)

// At returns a route that the leader answers.
func At(pattern string, needs Permission, serve Handler) Route {
	return Route{Pattern: pattern, Needs: needs, Serve: serve}
}

// Websocket returns a route whose websocket ends at the leader. Other agents pass its bytes on.
func Websocket(pattern string, needs Permission, serve Handler) Route {
	return Route{Pattern: pattern, Needs: needs, Serve: serve, Place: OnLeaderOnly, Websocket: true}
}

func (r Route) On(p place) Route  { r.Place = p; return r }
func (r Route) OfOwnNode() Route  { r.OwnNode = true; return r }
func (r Route) Raw() Route        { r.RawBody = true; return r }
func (r Route) Committing() Route { r.Commits = true; return r }

// A Handler returns what is sent as JSON, or nil for no body.
type Handler func(*Call) (any, error)
