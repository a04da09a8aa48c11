package httpapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/pannier-io/pannier/command/api"
	"github.com/pannier-io/pannier/structs"
)

const (
	// leaderPatience is for how long a request is tried again.
	leaderPatience = 5 * time.Second
	retryPause     = 25 * time.Millisecond
	// dialTimeout outlasts the time for which the server at the other end waits for a leader.
	dialTimeout = 7 * time.Second

	// headerRetry marks the reply of a server that did nothing, as it no longer leads.
	headerRetry = "X-Pannier-Retry"
)

// unsent wraps the error of a request that is known to have had no effect.
type unsent struct{ error }

func leaderTransport(dial func(context.Context) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, dialTimeout)
			defer cancel()
			conn, err := dial(ctx)
			if err != nil {
				return nil, unsent{err}
			}
			return conn, nil
		},
		DisableCompression:  true,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     90 * time.Second,
	}
}

// reachLeader reports whether this server leads. If not, the leader's reply has been passed on.
func (c *call) reachLeader() (here bool, err error) {
	err = c.persist(func() (err error) {
		if c.server != nil {
			if here, err = c.server.AwaitLeader(c.ctx); here || err != nil {
				return err
			}
		}
		if c.ctx.Value(tunnelledKey{}) != nil {
			c.w.Header().Set(headerRetry, "true")
			return structs.Errorf(structs.ErrUnavailable, "this server no longer leads")
		}
		return c.forward(c.relay)
	})
	return here, err
}

// askLeader returns nil if the leader would allow the request.
func (c *call) askLeader() error {
	return c.persist(func() error {
		return c.forward(func(resp *http.Response) error {
			message, err := io.ReadAll(resp.Body)
			if err != nil || resp.StatusCode == http.StatusOK {
				return err
			}
			return &api.Error{Status: resp.StatusCode, Message: string(message)}
		})
	})
}

// persist repeats an attempt that is safe to repeat, while a leader may yet turn up.
func (c *call) persist(attempt func() error) error {
	giveUp := time.Now().Add(leaderPatience)
	for first := true; ; first = false {
		err := attempt()
		failed, again := errors.AsType[unsent](err)
		if !again {
			return err
		}
		if first && c.params.Has("index") {
			// The time that a blocking query spent waiting was not spent failing.
			giveUp = time.Now().Add(leaderPatience)
		}
		if time.Now().After(giveUp) || c.route.rawBody {
			return structs.Errorf(structs.ErrUnavailable, "the cluster's leader cannot be reached: %v", failed.error)
		}
		select {
		case <-time.After(retryPause):
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
	}
}

// forward sends the request to the leader once, and hands its reply to use.
func (c *call) forward(use func(*http.Response) error) error {
	resp, err := c.leader.RoundTrip(c.outgoing())
	if err != nil {
		return c.lost(err)
	}
	defer resp.Body.Close()
	if resp.Header.Get(headerRetry) != "" {
		c.leader.CloseIdleConnections()
		return unsent{errors.New("it has just changed")}
	}
	return use(resp)
}

// lost classes the loss of a request or its reply: a read may be repeated, but a write may have been applied.
func (c *call) lost(err error) error {
	_, safe := errors.AsType[unsent](err)
	switch {
	case c.ctx.Err() != nil:
		return c.ctx.Err()
	case safe:
		return err
	case c.isRead():
		return unsent{err}
	}
	return structs.Errorf(structs.ErrUnavailable, "the leader was lost before it answered, so the request may or may not have taken effect: check, or send it again")
}

func (c *call) outgoing() *http.Request {
	target := *c.r.URL
	target.Scheme, target.Host = "http", "leader"
	out := &http.Request{Method: c.r.Method, URL: &target, Header: http.Header{}}
	for name, values := range c.r.Header {
		if strings.HasPrefix(name, "X-Nomad-") || strings.HasPrefix(name, "X-Pannier-") || name == "Authorization" || name == "Accept-Encoding" {
			out.Header[name] = values
		}
	}
	switch {
	case c.route.rawBody:
		out.Body, out.ContentLength = c.r.Body, c.r.ContentLength
	case len(c.body) > 0:
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(c.body)), nil }
		out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(c.body)), int64(len(c.body))
	}
	return out.WithContext(c.ctx)
}

// relay passes a stream on as it comes, and any other reply only once it is whole.
func (c *call) relay(resp *http.Response) error {
	var body io.Reader = resp.Body
	if resp.ContentLength >= 0 {
		whole, err := io.ReadAll(resp.Body)
		if err != nil {
			return c.lost(err)
		}
		body = bytes.NewReader(whole)
	}
	resp.Header.Del("Connection")
	maps.Copy(c.w.Header(), resp.Header)
	c.started = true
	c.w.WriteHeader(resp.StatusCode)
	if resp.ContentLength < 0 {
		if _, err := c.Write(nil); err != nil {
			return err
		}
	}
	_, err := io.Copy(c, body)
	return err
}
