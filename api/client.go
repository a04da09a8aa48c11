package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// The headers that the API adds to HTTP.
const (
	HeaderToken       = "X-Nomad-Token"
	HeaderSecrets     = "X-Nomad-CSI-Secrets"
	HeaderIndex       = "X-Nomad-Index"
	HeaderLastContact = "X-Nomad-LastContact"
	HeaderKnownLeader = "X-Nomad-KnownLeader"
	HeaderNextToken   = "X-Nomad-NextToken"

	// HeaderSecret carries one secret as key=value, escaped as in a URL's query. It
	// may be repeated. Unlike HeaderSecrets, it can hold commas and line breaks.
	HeaderSecret = "X-Pannier-CSI-Secret"
)

const (
	connectTimeout = 10 * time.Second
	maxErrorSize   = 64 << 10
)

// Client calls one agent. It is safe for concurrent use.
type Client struct {
	config Config
	base   *url.URL
	http   *http.Client
}

// NewClient checks the config and reads its files. It does not connect.
func NewClient(config Config) (*Client, error) {
	base, err := config.baseURL()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := config.TLS.load()
	if err != nil {
		return nil, err
	}
	config.Token = strings.TrimSpace(config.Token)
	return &Client{config: config, base: base, http: &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSClientConfig:     tlsConfig,
			TLSHandshakeTimeout: connectTimeout,
			MaxIdleConnsPerHost: 64,
			IdleConnTimeout:     time.Minute,
		},
		// Agents never redirect, and the token must not follow anything else that does.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Address returns the agent's URL, without any password.
func (c *Client) Address() string { return c.base.Redacted() }

// Namespace returns the namespace that the client works in.
func (c *Client) Namespace() string { return cmp.Or(c.config.Namespace, "default") }

// In returns a client for another namespace, which shares this one's connections.
func (c *Client) In(namespace string) *Client {
	other := *c
	other.config.Namespace = namespace
	return &other
}

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Error is a reply with a status other than 200.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string {
	return cmp.Or(e.Message, fmt.Sprintf("%d %s", e.Status, http.StatusText(e.Status)))
}

// StatusOf returns the status of the reply behind err, or 0 if there was none.
func StatusOf(err error) int {
	if reply, ok := errors.AsType[*Error](err); ok {
		return reply.Status
	}
	return 0
}

// request is one call. Its body is sent as it is if it is an io.Reader, and as JSON if not.
type request struct {
	method, path string
	params       url.Values
	header       http.Header
	body         any
}

// path joins the parts below /v1, each escaped.
func path(parts ...string) string {
	joined := "/v1"
	for _, part := range parts {
		joined += "/" + url.PathEscape(part)
	}
	return joined
}

// params turns keys and values, in turn, into a query. It leaves out empty values.
func params(pairs ...string) url.Values {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			values.Set(pairs[i], pairs[i+1])
		}
	}
	return values
}

func flag(on bool) string {
	if on {
		return "true"
	}
	return ""
}

func (c *Client) build(ctx context.Context, r request) (*http.Request, error) {
	body, raw := r.body.(io.Reader)
	if !raw && r.body != nil {
		encoded, err := json.Marshal(r.body)
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(encoded)
	}
	query := params("namespace", c.config.Namespace, "region", c.config.Region)
	maps.Copy(query, r.params)
	req, err := http.NewRequestWithContext(ctx, r.method, c.base.String()+r.path, body)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = query.Encode()
	maps.Copy(req.Header, r.header)
	if c.config.Token != "" {
		req.Header.Set(HeaderToken, c.config.Token)
	}
	if c.config.HTTPAuth != "" {
		user, password, _ := strings.Cut(c.config.HTTPAuth, ":")
		req.SetBasicAuth(user, password)
	}
	return req, nil
}

// open returns a reply of status 200, whose body the caller closes.
func (c *Client) open(ctx context.Context, r request) (*http.Response, error) {
	req, err := c.build(ctx, r)
	if err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req)
	if err == nil && resp.StatusCode == http.StatusOK {
		return resp, nil
	}
	return nil, c.failure(resp, err)
}

// failure words a request that got no reply, or a refusal, whose body it closes.
func (c *Client) failure(resp *http.Response, err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("no answer from the agent at %s: %w", c.Address(), failed.Err)
	}
	if resp == nil {
		return err
	}
	defer resp.Body.Close()
	message, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorSize)) // the status alone will do
	return &Error{Status: resp.StatusCode, Message: strings.TrimSpace(string(message))}
}

func call[T any](ctx context.Context, c *Client, r request) (reply T, meta Meta, err error) {
	resp, err := c.open(ctx, r)
	if err != nil {
		return reply, meta, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil {
		err = json.Unmarshal(body, &reply)
	}
	if err != nil {
		return reply, meta, fmt.Errorf("read the reply from %s: %w", c.Address(), err)
	}
	return reply, metaOf(resp.Header), nil
}

// read is a GET that can block. extra holds further keys and values, in turn.
func read[T any](ctx context.Context, c *Client, path string, q Query, extra ...string) (T, Meta, error) {
	return call[T](ctx, c, request{method: http.MethodGet, path: path, params: q.params(extra...)})
}

// send is any call whose reply's headers say nothing.
func send[T any](ctx context.Context, c *Client, method, path string, body any, extra ...string) (T, error) {
	reply, _, err := call[T](ctx, c, request{method: method, path: path, params: params(extra...), body: body})
	return reply, err
}

// do is a write with nothing in its reply.
func (c *Client) do(ctx context.Context, method, path string, body any, extra ...string) error {
	_, err := c.copy(ctx, io.Discard, request{method: method, path: path, params: params(extra...), body: body})
	return err
}

// copy writes the reply to w, and returns its headers.
func (c *Client) copy(ctx context.Context, w io.Writer, r request) (http.Header, error) {
	resp, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(w, resp.Body)
	return resp.Header, err
}

// stream passes each JSON value of the reply to emit, until the reply ends or emit fails.
func stream[T any](ctx context.Context, c *Client, r request, emit func(*T) error) error {
	resp, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	for decoder := json.NewDecoder(resp.Body); ; {
		var value T
		switch err := decoder.Decode(&value); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return cmp.Or(ctx.Err(), fmt.Errorf("the stream from %s broke: %w", c.Address(), err))
		}
		if err := emit(&value); err != nil {
			return err
		}
	}
}
