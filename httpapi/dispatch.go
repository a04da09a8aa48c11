package httpapi

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/agentapi"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/structs/errs"
)

// manyRows is how many a request has to read to be worth a line in the log.
const manyRows = 10_000

// dispatch takes one request to the agent that answers it.
type dispatch struct {
	*rest.Call
	route  rest.Route
	leader *http.Transport
}

// run finds where the request belongs, and has it answered there.
func (c *dispatch) run() error {
	if err := cmp.Or(c.checkQuery(), c.CheckRegion(c.Params.Get("region")), c.readBody()); err != nil {
		return err
	}
	switch here, err := c.answersHere(); {
	case err != nil:
		return err
	case here:
		return c.serve()
	}
	return c.retry(c.atLeader)
}

func (c *dispatch) serve() error {
	reply, err := c.route.Serve(c.Call)
	if c.Cost.Rows > manyRows {
		c.Logger.Debug("a request read many rows", "route", c.route.Pattern, "rows", c.Cost.Rows, "filtered", c.Params.Has("filter"))
	}
	if err != nil {
		return err
	}
	return c.Response.SendJSON(reply)
}

// atLeader is one attempt to have the leader answer, be that this server or another.
func (c *dispatch) atLeader() error {
	if c.Server != nil {
		switch here, err := c.Server.AwaitLeader(c.Context); {
		case err != nil:
			return err
		case here && c.route.Commits:
			return c.commitAsLeader()
		case here:
			return c.serveAsLeader()
		}
	}
	if c.Context.Value(tunnelledKey{}) != nil {
		c.Response.Header().Set(headerRetry, "true")
		return errs.Errorf(errs.Unavailable, "this server no longer leads")
	}
	return c.forward(c.relay)
}

// serveAsLeader stops waiting when the term ends: a leader that was cut off would never see what it waits for.
func (c *dispatch) serveAsLeader() error {
	// A deposed leader would answer from an old state. So would a write that it refuses, or finds to change nothing.
	if err := c.Server.VerifyLeader(c.Context); err != nil {
		return repeatable{error: err}
	}
	if c.route.Websocket {
		if err := c.ReadHandshake(); err != nil {
			return err
		}
	}
	if err := c.Authorize(); err != nil {
		return err
	}
	if c.route.RawBody {
		// A restore ends the term itself.
		return c.serve()
	}
	whole := c.Context
	inTerm, cancel := c.Server.Cluster().WhileLeading(whole)
	defer cancel()
	c.Context = inTerm
	err := c.serve()
	if c.Context = whole; errors.Is(err, context.Canceled) && !c.Response.Started {
		return c.lost(errLeaderChanged)
	}
	return err
}

// commitAsLeader is serveAsLeader for a route that Commits. No reply leaves before the term is confirmed.
func (c *dispatch) commitAsLeader() error {
	whole := c.Context
	inTerm, cancel := c.Server.Cluster().WhileLeading(whole)
	defer cancel()
	c.Context = inTerm
	var reply any
	err := c.Authorize()
	if err == nil {
		reply, err = c.route.Serve(c.Call)
	}
	c.Context = whole
	switch {
	// A later term's word says nothing of what was read in this one.
	case !leader.HasProposed(whole) && (c.Server.VerifyLeader(inTerm) != nil || inTerm.Err() != nil):
		return repeatable{error: leader.ErrNotLeader}
	case errors.Is(err, leader.ErrNotLeader):
		return repeatable{error: err}
	case errors.Is(err, context.Canceled):
		return c.lost(errLeaderChanged)
	case err != nil:
		return err
	}
	return c.Response.SendJSON(reply)
}

// answersHere reports whether this agent answers, leader or not. If so the request is authorized.
func (c *dispatch) answersHere() (bool, error) {
	stale, err := c.Params.Flag("stale")
	switch place := c.route.Place; {
	case err != nil:
		return false, err
	case place == rest.OnLeaderOnly, place == rest.OnLeader && (!stale || !c.IsRead()), place != rest.OnAgent && c.Server == nil:
		return false, nil
	case c.Server != nil && !c.Server.CaughtUp() && c.needsState():
		return c.withoutState()
	}
	err = c.Authorize()
	switch {
	case err == nil || c.Server != nil && (c.Server.Leading() || c.Server.LeaderAddr() == ""):
		return true, err
	case c.route.Place == rest.OnAgent:
		return true, c.askLeader()
	}
	// The token may be newer than this server's state.
	return false, nil
}

// needsState reports whether the request's answer, or the check of its token, reads the state.
func (c *dispatch) needsState() bool {
	checksToken := c.ChecksTokens() && c.Needs.Kind != rest.KindPublic
	return checksToken || c.route.Place == rest.OnLeader || c.route.Place == rest.OnCaughtUp
}

// withoutState is answersHere for a server whose state is empty, or older than one that it has answered from.
func (c *dispatch) withoutState() (bool, error) {
	switch _, err := c.Server.AwaitLeader(c.Context); {
	case c.Server.CaughtUp():
		return c.answersHere()
	case err != nil:
		return false, errs.Errorf(errs.Unavailable, "%s, and %v", agentapi.NotCaughtUp, err)
	case c.route.Place == rest.OnAgent:
		return true, c.askLeader()
	}
	return false, nil
}

// checkQuery keeps a parameter that cannot be read from being dropped, which could widen a request.
// It also refuses what is not text, which no call to a plugin can carry.
func (c *dispatch) checkQuery() error {
	if _, err := url.ParseQuery(c.Request.URL.RawQuery); err != nil {
		return rest.Invalid("the URL's query cannot be read: %v", err)
	}
	for name, values := range c.Params.Values {
		if !utf8.ValidString(strings.Join(values, " ")) {
			return rest.Invalid("the parameter %.40q is not UTF-8 text", name)
		}
	}
	if !utf8.ValidString(c.Request.URL.Path) {
		return rest.Invalid("the URL's path is not UTF-8 text")
	}
	return nil
}

func (c *dispatch) readBody() (err error) {
	if c.route.RawBody || c.Request.ContentLength == 0 {
		return nil
	}
	tooLarge := &api.Error{Status: http.StatusRequestEntityTooLarge, Message: "the request's body is larger than the limit of " + strconv.Itoa(maxBodySize>>20) + " MiB"}
	if c.Request.ContentLength > maxBodySize {
		return tooLarge
	}
	control := http.NewResponseController(c.Response.ResponseWriter)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout)) // a dead connection fails the read too
	c.Body, err = io.ReadAll(http.MaxBytesReader(c.Response.ResponseWriter, c.Request.Body, maxBodySize))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge
	}
	if err != nil {
		return rest.Invalid("the request's body did not arrive: %v", err)
	}
	return control.SetReadDeadline(time.Time{})
}
