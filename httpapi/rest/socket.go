package rest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/pannier-io/pannier/api"
)

const (
	// These two bound what a caller can hold before it has shown a token.
	handshakeTimeout = 10 * time.Second
	maxHandshakeSize = 4 << 10

	closeTimeout = 2 * time.Second
	// maxCloseReason is all the text that a close frame holds, in bytes.
	maxCloseReason = 123
)

// ErrAnswered ends a request whose refusal has been sent already.
var ErrAnswered = errors.New("the request is not a valid websocket handshake")

// Socket is a websocket whose messages are JSON. A context that ends during a read or write closes it.
type Socket struct {
	conn *websocket.Conn
	raw  net.Conn
}

// hijacker keeps hold of the connection that the websocket library takes.
type hijacker struct {
	http.ResponseWriter
	conn net.Conn
}

func (h *hijacker) Hijack() (_ net.Conn, buffered *bufio.ReadWriter, err error) {
	h.conn, buffered, err = http.NewResponseController(h.ResponseWriter).Hijack()
	return h.conn, buffered, err
}

// CheckUpgrade refuses a request that does not ask for a websocket.
func (c *Call) CheckUpgrade() error {
	if !strings.EqualFold(c.Request.Header.Get("Upgrade"), "websocket") {
		return Invalid("this route is a websocket; a proxy on the way must pass on the headers Connection and Upgrade")
	}
	return nil
}

// Upgrade returns the request's websocket, which it opens the first time. From then on errors are sent on that.
func (c *Call) Upgrade() (*Socket, error) {
	if c.Response.Socket != nil {
		return c.Response.Socket, nil
	}
	if err := c.CheckUpgrade(); err != nil {
		return nil, err
	}
	c.Response.Started = true
	w := &hijacker{ResponseWriter: c.Response.ResponseWriter}
	// The agent that the caller dialled has checked the origin, as it does for every route.
	conn, err := websocket.Accept(w, c.Request, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil, ErrAnswered
	}
	conn.SetReadLimit(api.MaxExecMessageSize)
	c.Response.Socket = &Socket{conn, w.conn}
	return c.Response.Socket, nil
}

// ReadHandshake takes the token from the websocket's first message, if the URL says that it is there. A browser can set no header.
func (c *Call) ReadHandshake() error {
	if expected, err := c.Params.Flag("ws_handshake"); err != nil || !expected {
		return err
	}
	socket, err := c.Upgrade()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Context, handshakeTimeout)
	defer cancel()
	socket.conn.SetReadLimit(maxHandshakeSize)
	defer socket.conn.SetReadLimit(api.MaxExecMessageSize)
	var handshake struct {
		Version int    `json:"version"`
		Token   string `json:"auth_token"`
	}
	if socket.Read(ctx, &handshake) != nil || handshake.Version != 1 {
		return Invalid(`with ws_handshake the first message must be {"version": 1, "auth_token": "…"}`)
	}
	if handshake.Token != "" {
		c.Request.Header.Set(api.HeaderToken, handshake.Token)
	}
	return nil
}

// Read waits for the next message. Pongs and the caller's close are noticed only meanwhile.
func (s *Socket) Read(ctx context.Context, into any) error {
	_, message, err := s.conn.Read(ctx)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(message, into); err != nil {
		return Invalid("a message on the websocket is not valid: %v", err)
	}
	return nil
}

// Write is safe for concurrent use.
func (s *Socket) Write(ctx context.Context, message any) error {
	return wsjson.Write(ctx, s.conn, message)
}

// Ping returns once the caller has read all that was written before.
func (s *Socket) Ping(ctx context.Context) error { return s.conn.Ping(ctx) }

// Close tells the caller of the failure, which may be nil, if it still listens. Only the first call counts.
func (s *Socket) Close(failure error) {
	// The library would wait for ever for the rest of a frame that has half arrived.
	defer time.AfterFunc(closeTimeout, func() { _ = s.raw.Close() }).Stop()
	if failure == nil {
		_ = s.conn.Close(websocket.StatusNormalClosure, "")
		return
	}
	text := Printable(failure.Error())
	_ = s.Write(context.Background(), api.ExecOutput{Error: text})
	// Nomad's client shows only the close frame's text.
	_ = s.conn.Close(websocket.StatusInternalError, strings.ToValidUTF8(text[:min(len(text), maxCloseReason)], ""))
}
