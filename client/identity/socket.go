package identity

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/pannier-io/pannier/internal/wire"
)

const (
	socketName = "api.sock"
	// maxConnections keeps one task from using up the agent's files.
	maxConnections = 100
	idleTimeout    = time.Minute
)

func (b *bearer) openSocket() error {
	if b.stopSocket != nil {
		return nil
	}
	listener, err := listenIn(b.alloc.Dir().Task(b.name).Secrets)
	if err != nil {
		return fmt.Errorf("open %s: %w", socketName, err)
	}
	b.stopSocket = b.work.Go(func(ctx context.Context) { b.serve(ctx, listener) })
	return nil
}

func (b *bearer) closeSocket() {
	if b.stopSocket != nil {
		b.stopSocket()
	}
}

// listenIn goes by the open folder, as its path may be too long for a socket's.
func listenIn(path string) (net.Listener, error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	socket := "/proc/self/fd/" + strconv.Itoa(int(folder.Fd())) + "/" + socketName
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: socket})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	// Only the task can enter the folder. It may have put a link there by now, which must not be followed out of it.
	root, err := os.OpenRoot(path)
	if err == nil {
		err = errors.Join(root.Chmod(socketName, 0o666), root.Close())
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// serve passes each request to the leader, marked as a task's.
func (b *bearer) serve(ctx context.Context, listener net.Listener) {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return b.DialAPI(ctx) }}
	quiet := log.New(io.Discard, "", 0)
	var open sync.WaitGroup
	server := &http.Server{
		ReadHeaderTimeout: idleTimeout, IdleTimeout: idleTimeout, ErrorLog: quiet, BaseContext: func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				open.Add(1)
			case http.StateClosed, http.StateHijacked: // the proxy closes a websocket as its context ends
				open.Done()
			default:
			}
		},
		Handler: &httputil.ReverseProxy{
			Transport: transport, FlushInterval: -1, ErrorLog: quiet,
			Rewrite: func(r *httputil.ProxyRequest) {
				r.SetURL(&url.URL{Scheme: "http", Host: "leader"})
				r.Out.Header.Set(wire.HeaderTaskAPI, "true")
			},
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				http.Error(w, "the cluster's leader cannot be reached: "+err.Error(), http.StatusServiceUnavailable)
			},
		},
	}
	defer open.Wait()
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	_ = server.Serve(netutil.LimitListener(listener, maxConnections)) // it ends only with the listener
}
