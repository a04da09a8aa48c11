package agent

import (
	"context"
	"fmt"
	"net"

	"github.com/pannier-io/pannier/httpapi"
	"github.com/pannier-io/pannier/ui"
)

// anyPort lets the kernel choose.
const anyPort = "0"

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// listen comes before the server and client start, so that a port that is taken stops a second agent early.
func (a *Agent) listen() error {
	for _, address := range a.config.Listen.HTTP {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return fmt.Errorf("%w\nIf another agent runs here, give this one other ports: ports { http = …  rpc = … }", err)
		}
		a.listeners = append(a.listeners, listener)
		a.onStop(func() error {
			_ = listener.Close() // it is closed already, unless starting failed
			return nil
		})
	}
	if advertised := &a.config.Listen.AdvertiseHTTP; portOf(*advertised) == anyPort {
		host, _, _ := net.SplitHostPort(*advertised)
		*advertised = net.JoinHostPort(host, portOf(a.listeners[0].Addr().String()))
	}
	return nil
}

func (a *Agent) serveHTTP() error {
	config := httpapi.Config{Agent: a.config, Server: a.server, Metrics: a.metrics, Logger: a.root}
	if a.client != nil {
		config.Client, config.DialLeader = a.client, a.client.DialHTTP
	}
	if a.config.UI.Enabled {
		config.UI = ui.Handler()
	}
	if a.config.TLS.HTTP {
		config.TLS = a.credentials.Incoming(a.config.TLS.VerifyHTTPSClient)
	}
	api := httpapi.New(config)
	a.run(func(ctx context.Context) error { return api.Serve(ctx, a.listeners...) })
	return nil
}

// URL is the address of the agent's HTTP API.
func (a *Agent) URL() string {
	if a.config.TLS.HTTP {
		return "https://" + a.config.Listen.AdvertiseHTTP
	}
	return "http://" + a.config.Listen.AdvertiseHTTP
}
