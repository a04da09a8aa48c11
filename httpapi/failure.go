package httpapi

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"runtime/debug"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs/errs"
)

var statusOfClass = map[errs.Class]int{
	errs.Invalid:     http.StatusBadRequest,
	errs.Infeasible:  http.StatusBadRequest,
	errs.Denied:      http.StatusForbidden,
	errs.NotFound:    http.StatusNotFound,
	errs.Conflict:    http.StatusConflict,
	errs.Stale:       http.StatusConflict,
	errs.Busy:        http.StatusConflict,
	errs.Limit:       http.StatusTooManyRequests,
	errs.Final:       http.StatusBadGateway,
	errs.Unavailable: http.StatusServiceUnavailable,
	errs.Uncertain:   http.StatusGatewayTimeout,
}

// recoverPanic turns a handler's panic into a reply and a log line.
func (c *dispatch) recoverPanic() {
	switch cause := recover(); cause {
	case nil:
	case http.ErrAbortHandler:
		panic(cause)
	default:
		c.Logger.Error("a request made its handler panic", "route", c.route.Pattern, "cause", cause, "stack", string(debug.Stack()))
		c.fail(errs.Errorf(errs.Internal, "the request met a bug, which is in the server's log"))
	}
}

func (c *dispatch) fail(err error) {
	status := cmp.Or(api.StatusOf(err), statusOfClass[errs.ClassOf(err)], http.StatusInternalServerError)
	if ended := c.Context.Err(); ended != nil && errors.Is(err, ended) {
		// Either the caller has gone, and hears nothing, or the agent is stopping.
		status, err = http.StatusServiceUnavailable, errors.New("the agent is stopping")
		if c.IsRead() && !c.Response.Started {
			c.Response.Header().Set(headerRetry, "true")
		}
	}
	secret, hasBody := errors.AsType[*rest.SecretError](err)
	if hasBody {
		status = secret.Status
	}
	log := c.Logger.Debug
	if status == http.StatusInternalServerError && !c.Response.Started {
		log = c.Logger.Error
	}
	log("request failed", "method", c.Request.Method, "path", c.Request.URL.EscapedPath(), "status", status, "error", err)
	switch {
	case errors.Is(err, rest.ErrAnswered):
	case hasBody:
		c.Response.Header().Set("Content-Type", "application/json")
		c.Response.WriteHeader(secret.Status)
		_ = c.Response.WriteWhole(secret.Body) // nobody is left to tell of a failure
	case c.Response.Socket != nil:
		c.Response.Socket.Close(err)
	case c.Response.Started:
		// Only a broken connection can still tell the caller that the reply is not whole.
		panic(http.ErrAbortHandler)
	default:
		writeError(c.Response.ResponseWriter, status, err.Error())
	}
}

func writeError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, rest.Printable(message)) // nobody is left to tell of a failure
}
