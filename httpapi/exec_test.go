package httpapi

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/structs/errs"
)

// commands holds "running" or "ended" for each command that has started, by its test's name.
var commands sync.Map

// fakeExec takes a program and a test's name. "exposed" is not isolated, "deaf" takes no input, "fail" fails, and all others are cat.
func fakeExec(ctx context.Context, r *wire.ExecRequest, input <-chan *wire.ExecInput, emit func(*wire.ExecOutput) error) error {
	program, test := r.Command[0], r.Command[1]
	_ = emit(&wire.ExecOutput{Ready: &wire.ExecReady{Isolated: program != "exposed"}})
	for started := false; ; started = true {
		select {
		case <-ctx.Done():
			if started {
				commands.Store(test, "ended")
			}
			return ctx.Err()
		case next := <-input:
			commands.Store(test, "running")
			switch _ = emit(&wire.ExecOutput{Stdout: next.Stdin}); {
			case program == "fail":
				return errs.Errorf(errs.Conflict, "\x1b%s the end", strings.Repeat("é", 100))
			case program == "deaf":
				input = nil
			case next.CloseStdin:
				return emit(&wire.ExecOutput{Exit: &wire.ExecExit{Code: 7}})
			}
		}
	}
}

// shell runs commands in one allocation.
type shell struct {
	*agent
	alloc string
}

func (a *agent) shell() shell {
	a.register("default", "db")
	a.t.Cleanup(func() { commands.Delete(a.t.Name()) })
	return shell{a, a.run("default", "job", "db").ID}
}

func (s shell) run(client *api.Client, program, stdin string) (string, error) {
	var stdout strings.Builder
	input := make(chan api.ExecInput, 1)
	input <- api.ExecInput{Stdin: &api.ExecData{Data: []byte(stdin), Close: true}}
	code, err := client.Exec(s.ctx, s.alloc, api.Exec{Task: "t", Command: []string{program, s.t.Name()}, Input: input, Stdout: &stdout})
	return fmt.Sprint(stdout.String(), code), err
}

func (s shell) path(program string) string {
	return fmt.Sprintf("/v1/client/allocation/%s/exec?task=t&command=%s", s.alloc, url.QueryEscape(fmt.Sprintf("[%q,%q]", program, s.t.Name())))
}

func (s shell) dial(at *agent, path, token string) *websocket.Conn {
	conn, _, err := websocket.Dial(s.ctx, at.Address()+path, &websocket.DialOptions{HTTPHeader: http.Header{api.HeaderToken: {token}}}) //nolint:bodyclose // the library owns it
	must.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.CloseNow() })
	return conn
}

// dialMute opens a websocket that answers nothing.
func (s shell) dialMute(path string) (net.Conn, *bufio.Reader) {
	conn := got(net.Dial("tcp", strings.TrimPrefix(s.Address(), "http://")))
	s.t.Cleanup(func() { _ = conn.Close() })
	got(fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n", path))
	replies := bufio.NewReader(conn)
	must.StrContains(s.t, got(replies.ReadString('\n')), " 101 ")
	return conn, replies
}

func (s shell) send(conn *websocket.Conn, message string) {
	must.NoError(s.t, conn.Write(s.ctx, websocket.MessageText, []byte(message)))
}

// rest returns the last message, and why no more came.
func (s shell) rest(conn *websocket.Conn) (last api.ExecOutput, err error) {
	for err == nil {
		err = wsjson.Read(s.ctx, conn, &last)
	}
	return last, err
}

func (s shell) await(state string) {
	s.t.Helper()
	nomadtest.Await(s.t, "the command to be "+state, func() bool { now, _ := commands.Load(s.t.Name()); return now == state })
}

func (s shell) awaitNoStreams() {
	s.t.Helper()
	nomadtest.Await(s.t, "the streams to end", func() bool { return s.handler.agent.Streams.InUse() == 0 })
}

func (s shell) mustNotHaveStarted() {
	s.t.Helper()
	state, _ := commands.Load(s.t.Name())
	must.Nil(s.t, state)
}

const (
	mayExec    = `namespace "default" { capabilities = ["alloc-exec"] }`
	closeStdin = `{"stdin": {"close": true}}`
)

func TestExecThroughAnyAgent(t *testing.T) {
	t.Parallel()
	leader, followers := serveAll(t, nomadtest.Cluster(t, 3, nomadtest.Steady, needsNoHeartbeats), aclsOn)
	leader.Client = leader.as(got(leader.BootstrapACL(leader.ctx, "")).SecretID)
	joinNode(t, followers[1].server)
	s, token := leader.shell(), leader.grant(mayExec).SecretID
	client := clientOnly(t, followers[0].server, new(atomic.Int32), aclsOn)

	large := strings.Repeat("0123456789", 60_000)
	for _, at := range []*agent{leader, followers[0], client} {
		must.True(t, got(s.run(at.as(token), "cat", large)) == large+"7")
		refused(t, http.StatusForbidden, "token", errorOf(s.run(at.as(""), "cat", "")))

		conn := s.dial(at, s.path("cat")+"&ws_handshake=true&stale", "")
		s.send(conn, fmt.Sprintf(`{"version": 1, "auth_token": %q}`, token))
		s.send(conn, closeStdin)
		last, err := s.rest(conn)
		must.Eq(t, &api.ExecResult{ExitCode: 7}, last.Result)
		must.Eq(t, websocket.StatusNormalClosure, websocket.CloseStatus(err))
	}

	// An agent that stops does not wait for the callers that it passes on.
	commands.Delete(t.Name())
	conn := s.dial(client, s.path("cat"), token)
	s.send(conn, "{}")
	s.await("running")
	client.stop()
	s.await("ended")
	s.awaitNoStreams()
}

func TestExecRefusals(t *testing.T) {
	t.Parallel()
	s := start(t, aclsOn).shell()
	with := func(rules string) *api.Client { return s.as(s.grant(rules).SecretID) }
	refused(t, http.StatusForbidden, "alloc-exec", errorOf(s.run(with(`namespace "default" { capabilities = ["read-fs", "alloc-node-exec"] }`), "cat", "")))
	refused(t, http.StatusForbidden, "alloc-node-exec", errorOf(s.run(with(`namespace "default" { policy = "write" }`), "exposed", "")))
	refused(t, http.StatusForbidden, "alloc-node-exec", errorOf(s.run(with(mayExec+"\n"+`namespace "other" { capabilities = ["alloc-node-exec"] }`), "exposed", "")))
	refused(t, http.StatusNotFound, "alloc not found", errorOf(s.run(with(`namespace "other" { capabilities = ["alloc-exec"] }`), "cat", "")))
	refused(t, http.StatusBadRequest, "starts with a program", errorOf(s.run(s.Client, "", "")))

	upgrade := []string{"Connection", "Upgrade", "Upgrade", "websocket"}
	must.StrContains(t, s.raw("GET "+s.path("cat"), "").body, "is a websocket")
	must.StrContains(t, s.raw("GET "+s.path("cat"), "", upgrade...).body, "protocol version")
	must.StrContains(t, s.raw("GET "+s.path("cat"), "", append(upgrade, "Origin", "https://pages.example")...).body, "another origin")

	for handshake, words := range map[string]string{
		`{"version": 1, "auth_token": "wrong"}`: "token is unknown",
		`{"version": 1}`:                        "needs an ACL token",
		closeStdin:                              "the first message must be",
		`{"version": 1, "auth_token": "` + strings.Repeat("x", 8<<10) + `"}`: "MessageTooBig",
	} {
		conn := s.dial(s.agent, s.path("cat")+"&ws_handshake=true", "")
		s.send(conn, handshake)
		must.ErrorContains(t, errorOf(s.rest(conn)), words)
	}
	s.mustNotHaveStarted()
	must.Eq(t, "7", got(s.run(with(`namespace "default" { capabilities = ["alloc-exec", "alloc-node-exec"] }`), "exposed", "")))
}

func TestExecFailuresReachTheCaller(t *testing.T) {
	t.Parallel()
	s := start(t).shell()
	last, err := s.rest(s.dial(s.agent, s.path("fail"), ""))
	must.Eq(t, "\uFFFD"+strings.Repeat("é", 100)+" the end", last.Error)
	must.ErrorContains(t, err, "ééé")

	for message, words := range map[string]string{"[": "not valid", strings.Repeat(" ", api.MaxExecMessageSize) + "{}": "MessageTooBig"} {
		commands.Delete(t.Name())
		conn := s.dial(s.agent, s.path("cat"), "")
		s.send(conn, "{}")
		s.await("running")
		_ = conn.Write(s.ctx, websocket.MessageText, []byte(message)) // the agent need not read it all
		must.ErrorContains(t, errorOf(s.rest(conn)), words)
		s.await("ended")
	}
}

// An agent that passes the request on repeats it if the opening is lost, and the command must not run twice.
func TestACommandWaitsForASignFromItsCaller(t *testing.T) {
	t.Parallel()
	s := start(t).shell()
	conn, replies := s.dialMute(s.path("cat"))
	got(replies.ReadString('}')) // a heartbeat
	s.mustNotHaveStarted()
	must.NoError(t, conn.Close())
	s.awaitNoStreams()
	s.mustNotHaveStarted()
}

func TestACommandEndsWithItsCallerThoughItTakesNoInput(t *testing.T) {
	t.Parallel()
	s := start(t).shell()
	conn := s.dial(s.agent, s.path("deaf"), "")
	for range 100 {
		s.send(conn, `{"stdin": {"data": "eA=="}}`)
	}
	s.await("running")
	must.NoError(t, conn.CloseNow())
	s.await("ended")
	s.awaitNoStreams()
}

func TestACommandEndsWithItsTokenOrItsLeader(t *testing.T) {
	t.Parallel()
	s := start(t, aclsOn).shell()
	token := s.grant(mayExec)
	for _, c := range []struct {
		token, words string
		end          func()
	}{
		{token.SecretID, "token is unknown", func() { must.NoError(t, s.DeleteACLToken(s.ctx, token.AccessorID)) }},
		{s.token, "cut off", func() { must.NoError(t, s.server.Shutdown()) }},
	} {
		conn := s.dial(s.agent, s.path("cat"), c.token)
		s.send(conn, "{}")
		s.await("running")
		c.end()
		must.ErrorContains(t, errorOf(s.rest(conn)), c.words)
		s.await("ended")
	}
}

func TestAWebsocketCountsAsAConnection(t *testing.T) {
	t.Parallel()
	s := shell{serve(t, nomadtest.Server(t), func(c *Config) { c.Agent.Limits.HTTPMaxConnsPerClient = 1 }), "x"}
	conn, replies := s.dialMute(s.path("cat") + "&ws_handshake=true")
	must.Eq(t, http.StatusTooManyRequests, s.raw("GET /v1/regions", "").status)

	// A whole message that is no handshake, and the start of another.
	got(io.WriteString(conn, "\x81\x82\x00\x00\x00\x00{}"+"\x81\x85\x00\x00\x00\x00{"))
	must.StrContains(t, string(got(io.ReadAll(replies))), "the first message must be")
	nomadtest.Await(t, "room for another", func() bool { return s.raw("GET /v1/regions", "").status == http.StatusOK })
}
