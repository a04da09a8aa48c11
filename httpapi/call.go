package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

// call is one request and its reply.
type call struct {
	*API
	route  route
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	params url.Values

	// body is read ahead, so that it can be sent to a second leader.
	body []byte
	// token is nil without ACLs, and for an anonymous request.
	token  *acl.Token
	rights *acl.ACL
	// started is true once the reply's status has been sent.
	started bool
}

// A handler returns what is sent as JSON, or nil for no body.
type handler func(*call) (any, error)

// run finds where the request belongs, and has it answered there.
func (c *call) run() error {
	if err := cmp.Or(c.checkQuery(), c.checkRegion(c.params.Get("region")), c.readBody()); err != nil {
		return err
	}
	switch here, err := c.answersAsItIs(); {
	case err != nil:
		return err
	case here:
		return c.serve()
	}
	return c.persist(c.atLeader)
}

func (c *call) serve() error {
	reply, err := c.route.serve(c)
	if err != nil {
		return err
	}
	return c.reply(reply)
}

// atLeader is one attempt to have the leader answer, be that this server or another.
func (c *call) atLeader() error {
	if c.server != nil {
		switch here, err := c.server.AwaitLeader(c.ctx); {
		case err != nil:
			return err
		case here:
			return c.serveAsLeader()
		}
	}
	if c.ctx.Value(tunnelledKey{}) != nil {
		c.w.Header().Set(headerRetry, "true")
		return errs.Errorf(errs.Unavailable, "this server no longer leads")
	}
	return c.forward(c.relay)
}

// serveAsLeader stops waiting when the term ends: a leader that was cut off would never see what it waits for.
func (c *call) serveAsLeader() error {
	if err := c.authorize(); err != nil {
		return err
	}
	if c.route.rawBody {
		// A restore ends the term itself.
		return c.serve()
	}
	whole := c.ctx
	inTerm, cancel := c.server.Cluster().WhileLeading(whole)
	defer cancel()
	c.ctx = inTerm
	err := c.serve()
	if c.ctx = whole; errors.Is(err, context.Canceled) && !c.started {
		return c.lost(errLeaderChanged)
	}
	return err
}

// answersAsItIs reports whether this agent answers, leader or not. If so the request is authorized.
func (c *call) answersAsItIs() (bool, error) {
	stale, err := c.flag("stale")
	switch place := c.route.place; {
	case err != nil:
		return false, err
	case place == onLeader && (!stale || !c.isRead()), place != onAgent && c.server == nil:
		return false, nil
	case c.server != nil && !c.server.CaughtUp() && c.needsState():
		return c.withoutState()
	}
	err = c.authorize()
	switch {
	case err == nil || c.server != nil && (c.server.Leading() || c.server.LeaderAddr() == ""):
		return true, err
	case c.route.place == onAgent:
		return true, c.askLeader()
	}
	// The token may be newer than this server's state.
	return false, nil
}

// needsState reports whether the request's answer, or the check of its token, reads the state.
func (c *call) needsState() bool {
	checksToken := c.config.Agent.ACL.Enabled && c.route.needs.kind != kindPublic
	return checksToken || c.route.place == onLeader || c.route.place == onCaughtUp
}

// withoutState is answersAsItIs for a server whose state is empty, or older than one that it has answered from.
func (c *call) withoutState() (bool, error) {
	switch _, err := c.server.AwaitLeader(c.ctx); {
	case c.server.CaughtUp():
		return c.answersAsItIs()
	case err != nil:
		return false, errs.Errorf(errs.Unavailable, "%s, and %v", notCaughtUp, err)
	case c.route.place == onAgent:
		return true, c.askLeader()
	}
	return false, nil
}

func (c *call) isRead() bool { return c.r.Method == http.MethodGet || c.r.Method == http.MethodHead }

// checkQuery keeps a parameter that cannot be read from being dropped, which could widen a request.
func (c *call) checkQuery() error {
	if _, err := url.ParseQuery(c.r.URL.RawQuery); err != nil {
		return invalid("the URL's query cannot be read: %v", err)
	}
	return nil
}

func (c *call) checkRegion(region string) error {
	if own := c.config.Agent.Region; region != "" && region != own {
		return invalid("No path to region %.140q: this cluster's only region is %q", region, own)
	}
	return nil
}
