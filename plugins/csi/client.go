// Package csi calls a CSI plugin over its socket.
//
// It sends only what the plugin has said it can do, and sorts every error once:
// a *errs.Error of class errs.Uncertain, errs.Final or errs.Infeasible, or
// errs.Unavailable if the call was certainly never sent. An error's text is
// bounded, and holds none of the request's secrets or mount flags. The package
// never retries, and leaves the order of calls to its callers.
package csi

import (
	"context"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/pannier-io/pannier/structs/errs"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/pannier-io/pannier/structs"
)

const (
	// MaxSocketPath is the longest path that a Unix socket can be bound to.
	MaxSocketPath = 107
	// maxReply leaves room for a provider that lists all its volumes in one page.
	maxReply = 64 << 20
)

// Client is a connection to one plugin process. It is safe for concurrent use.
type Client struct {
	plugin  structs.PluginID
	metrics *Metrics
	conn    *grpc.ClientConn

	identity   spec.IdentityClient
	controller spec.ControllerClient
	groups     spec.GroupControllerClient
	node       spec.NodeClient

	// can is from the last Describe. Until then the plugin can do nothing optional.
	can atomic.Pointer[capabilities]
}

// New returns a client of the plugin at the socket, which need not exist yet. metrics may be nil.
func New(plugin structs.PluginID, socket string, metrics *Metrics) (*Client, error) {
	c := &Client{plugin: plugin, metrics: metrics}
	c.can.Store(&capabilities{})
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx, socket) }),
		grpc.WithUnaryInterceptor(c.intercept),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReply)),
		grpc.WithDisableRetry(),
	)
	if err != nil {
		return nil, fmt.Errorf("connect to plugin %q: %w", plugin, err)
	}
	c.conn, c.groups = conn, spec.NewGroupControllerClient(conn)
	c.identity, c.controller, c.node = spec.NewIdentityClient(conn), spec.NewControllerClient(conn), spec.NewNodeClient(conn)
	return c, nil
}

// Close ends the connection, and the calls on it.
func (c *Client) Close() error { return c.conn.Close() }

func dial(ctx context.Context, socket string) (net.Conn, error) {
	if len(socket) > MaxSocketPath {
		// A plugin in a container binds a short path, which may be a long one on the host.
		dir, err := os.Open(filepath.Dir(socket))
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		socket = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(socket))
	}
	return new(net.Dialer).DialContext(ctx, "unix", socket)
}

// intercept is the one place that every call passes through.
func (c *Client) intercept(ctx context.Context, fullMethod string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	var reached peer.Peer
	method, began := path.Base(fullMethod), time.Now()
	err := invoke(ctx, fullMethod, request, reply, conn, append(options, grpc.Peer(&reached))...)
	c.metrics.observe(c.plugin, method, status.Code(err), time.Since(began))
	if err == nil {
		return nil
	}
	// gRPC fills in the peer for every call that got as far as a stream.
	return classify(method, status.Convert(err), reached.Addr != nil, hiddenIn(request))
}

// lacks is the error of a call that the plugin has not advertised.
func (c *Client) lacks(what string) error {
	return errs.Errorf(errs.Infeasible, "plugin %q cannot %s", c.plugin, what)
}
