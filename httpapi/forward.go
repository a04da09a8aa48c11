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

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// retryFor is for how long a request is tried again.
	retryFor   = 5 * time.Second
	retryPause = 25 * time.Millisecond
	// dialTimeout outlasts the time for which the server at the other end waits for a leader.
	dialTimeout = 7 * time.Second

	// headerRetry marks the reply of a server that did nothing, as it no longer leads.
	headerRetry = "X-Pannier-Retry"
)

var errLeaderChanged = errors.New("it has just changed")

// repeatable wraps the error of an attempt that is known to have had no effect.
type repeatable struct {
	error
	// reached is true if a leader had the request.
	reached bool
}

func leaderTransport(dial func(context.Context) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, dialTimeout)
			defer cancel()
			conn, err := dial(ctx)
			if err != nil {
				return nil, repeatable{error: err}
			}
			return conn, nil
		},
		DisableCompression:  true,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     90 * time.Second,
	}
}

// askLeader returns nil if the leader would allow the request.
func (c *dispatch) askLeader() error {
	return c.retry(func() error {
		return c.forward(func(resp *http.Response) error {
			message, err := io.ReadAll(resp.Body)
			if err != nil || resp.StatusCode == http.StatusOK {
				return err
			}
			return &api.Error{Status: resp.StatusCode, Message: string(message)}
		})
	})
}

// retry repeats an attempt that is safe to repeat, while a leader may yet turn up.
func (c *dispatch) retry(attempt func() error) error {
	giveUp := time.Now().Add(retryFor)
	for {
		began := time.Now()
		err := attempt()
		failed, again := errors.AsType[repeatable](err)
		if !again {
			return err
		}
		if failed.reached && c.Params.Has("index") && time.Since(began) > time.Second {
			// The time that a blocking query spent waiting was not spent failing.
			giveUp = time.Now().Add(retryFor)
		}
		if time.Now().After(giveUp) || c.route.RawBody {
			return errs.Errorf(errs.Unavailable, "the cluster's leader cannot be reached: %v", failed.error)
		}
		select {
		case <-time.After(retryPause):
		case <-c.Context.Done():
			return c.Context.Err()
		}
	}
}

// forward sends the request to the leader once, and hands its reply to use.
func (c *dispatch) forward(use func(*http.Response) error) error {
	resp, err := c.leader.RoundTrip(c.outgoing())
	if err != nil {
		return c.lost(err)
	}
	defer resp.Body.Close()
	if resp.Header.Get(headerRetry) != "" {
		c.leader.CloseIdleConnections()
		return repeatable{errLeaderChanged, true}
	}
	return use(resp)
}

// lost classes the loss of a request or its reply: a read may be repeated, but a write may have been applied.
func (c *dispatch) lost(err error) error {
	_, safe := errors.AsType[repeatable](err)
	switch {
	case c.Context.Err() != nil:
		return c.Context.Err()
	case safe:
		return err
	case c.IsRead():
		return repeatable{err, true}
	}
	return errs.Errorf(errs.Unavailable, "the leader was lost before it answered, so the request may or may not have taken effect: check, or send it again")
}

func (c *dispatch) outgoing() *http.Request {
	target := *c.Request.URL
	target.Scheme, target.Host = "http", "leader"
	out := &http.Request{Method: c.Request.Method, URL: &target, Header: http.Header{}}
	for name, values := range c.Request.Header {
		if strings.HasPrefix(name, "X-Nomad-") || strings.HasPrefix(name, "X-Pannier-") || name == "Authorization" || name == "Accept-Encoding" {
			out.Header[name] = values
		}
	}
	switch {
	case c.route.Websocket:
		for _, name := range upgradeHeaders {
			out.Header[name] = c.Request.Header[name]
		}
	case c.route.RawBody:
		out.Body, out.ContentLength = c.Request.Body, c.Request.ContentLength
	case len(c.Body) > 0:
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(c.Body)), nil }
		out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(c.Body)), int64(len(c.Body))
	}
	return out.WithContext(c.Context)
}

// relay passes a stream on as it comes, and any other reply only once it is whole.
func (c *dispatch) relay(resp *http.Response) error {
	if socket, ok := resp.Body.(io.ReadWriteCloser); ok && resp.StatusCode == http.StatusSwitchingProtocols {
		return c.relaySocket(resp, socket)
	}
	var whole []byte
	if resp.ContentLength >= 0 {
		var err error
		if whole, err = io.ReadAll(resp.Body); err != nil {
			return c.lost(err)
		}
	}
	resp.Header.Del("Connection")
	maps.Copy(c.Response.Header(), resp.Header)
	c.Response.Started = true
	c.Response.WriteHeader(resp.StatusCode)
	if resp.ContentLength >= 0 {
		return c.Response.WriteWhole(whole)
	}
	if _, err := c.Response.Write(nil); err != nil {
		return err
	}
	_, err := io.Copy(c.Response, resp.Body)
	return err
}
