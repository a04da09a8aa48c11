package rest

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shoenig/test/must"
)

// pipeListener hands out connections that have no buffer, and that a fake clock can wait on.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

// request returns the body of the reply that send makes, and what becomes of send.
func request(t *testing.T, send func(*response) error) (io.Reader, <-chan error) {
	listener, ended := make(pipeListener), make(chan error, 1)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { ended <- send(&response{ResponseWriter: w}) })}
	go func() { _ = server.Serve(listener) }()
	near, far := net.Pipe()
	listener <- far
	t.Cleanup(func() { _, _ = near.Close(), server.Close() })
	_, err := io.WriteString(near, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	must.NoError(t, err)
	reply, err := http.ReadResponse(bufio.NewReader(near), nil) //nolint:bodyclose // closing it would read it, so the pipe is closed
	must.NoError(t, err)
	return reply.Body, ended
}

const pieces = 20

func sendWhole(r *response) error { return r.Send("text/plain", make([]byte, pieces*writeSize)) }

func sendStream(r *response) error {
	_, err := r.Write(make([]byte, pieces*writeSize))
	return err
}

func TestAReaderThatStallsIsDropped(t *testing.T) {
	for timeout, send := range map[time.Duration]func(*response) error{replyStallTimeout: sendWhole, streamStallTimeout: sendStream} {
		synctest.Test(t, func(t *testing.T) {
			_, ended := request(t, send)
			began := time.Now()
			must.ErrorIs(t, <-ended, os.ErrDeadlineExceeded)
			must.Eq(t, timeout, time.Since(began))
		})
	}
}

func TestASlowReaderGetsItsReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body, ended := request(t, sendWhole)
		for range pieces {
			time.Sleep(replyStallTimeout / 3)
			_, err := io.CopyN(io.Discard, body, writeSize)
			must.NoError(t, err)
		}
		must.NoError(t, <-ended)
	})
}

func TestAQuietStreamEndsWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body, ended := request(t, func(r *response) error {
			err := r.Emit(1)
			time.Sleep(2 * streamStallTimeout)
			return err
		})
		text, err := io.ReadAll(body)
		must.NoError(t, err)
		must.Eq(t, "1\n", string(text))
		must.NoError(t, <-ended)
	})
}
