package rpc

import (
	"io"
	"sync"
	"testing"
	"time"

	"github.com/shoenig/test/must"
)

// fallsSilent returns a server that takes one session and then answers nothing.
func fallsSilent(t *testing.T) string {
	listener := listen(t)
	var serving sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); serving.Wait() })
	serving.Go(func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = io.CopyN(conn, conn, 1) // the greeting
		_, _ = io.Copy(io.Discard, conn)
	})
	return listener.Addr().String()
}

func TestLinkLeavesAServerThatFallsSilent(t *testing.T) {
	silent := fallsSilent(t)
	l := link(t, LinkConfig{Servers: []string{silent}, PingTimeout: 200 * time.Millisecond})
	session, err := l.Session(t.Context())
	must.NoError(t, err)
	l.SetServers([]string{serve(t, &Server{Mux: saying("next")})})

	<-session.Done()
	reply, err := echo.Call(t.Context(), l, &note{})
	must.NoError(t, err)
	must.Eq(t, "next", reply.Text)
}

func TestLinkKeepsASilentServerIfNoOtherAnswers(t *testing.T) {
	silent := fallsSilent(t)
	gone := listen(t)
	must.NoError(t, gone.Close())
	l := link(t, LinkConfig{Servers: []string{silent}})
	session, err := l.Session(t.Context())
	must.NoError(t, err)
	l.SetServers([]string{gone.Addr().String()})

	l.leave(t.Context(), session, silent)
	must.False(t, session.Closed())
}
