package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/pannier-io/pannier/client"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/version"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/parse/agentconfig"
)

const leaveTimeout = 10 * time.Second

// Options are what an agent needs besides its configuration.
type Options struct {
	// Output takes the log.
	Output io.Writer
	// ConfigPaths are hidden from tasks.
	ConfigPaths []string
	// Warnings came of reading the configuration, and are logged.
	Warnings []string
}

// Agent is a running agent. Its methods are for one goroutine.
type Agent struct {
	config  *agentconfig.Config
	options Options
	// temporary is true if the data folder is the agent's own, and goes with it.
	temporary bool
	// poweringDown is true once the machine is known to be going down.
	poweringDown bool

	output       *logOutput
	root, logger hclog.Logger
	metrics      *prometheus.Registry
	// These are each nil unless they are configured.
	credentials, rpcCredentials *tlsutil.Credentials
	authority                   *tlsutil.Authority
	server                      *nomad.Server
	client                      *client.Client
	disk                        *client.OwnDisk

	listeners []net.Listener
	// askedForIPs is true once a renewal has named the agent's addresses. The cluster may leave one out.
	askedForIPs bool

	// stops undo the start, last first.
	stops  []func() error
	failed chan struct{}
	fail   func()
}

// Start starts an agent with a finished configuration, which it keeps.
func Start(config *agentconfig.Config, options Options) (*Agent, error) {
	a := &Agent{config: config, options: options, metrics: prometheus.NewRegistry(), failed: make(chan struct{})}
	a.fail = sync.OnceFunc(func() { close(a.failed) })
	a.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	runsClient := config.Client.Enabled
	for _, step := range []struct {
		wanted bool
		start  func() error
	}{
		{runsClient, resetProcess},
		{true, a.startLog},
		{config.Server.Enabled, a.holdBallast},
		{true, a.secure},
		{true, a.listen},
		{true, a.makeDataDir},
		{config.Server.Enabled, a.startServer},
		{config.Dev && runsClient, a.startDevPlugin},
		{runsClient, a.startDisk},
		{runsClient, a.startClient},
		{true, a.serveHTTP},
		{config.TLS.RPC, a.startRenewal},
	} {
		if !step.wanted {
			continue
		}
		if err := step.start(); err != nil {
			return nil, errors.Join(err, a.unwind())
		}
	}
	a.announce()
	return a, nil
}

func (a *Agent) startLog() error {
	a.output = &logOutput{console: a.options.Output}
	a.root = newLogger(a.config, a.output)
	a.logger = a.root.Named("agent")
	a.onStop(func() error { return a.output.open("") })
	if err := a.output.open(a.config.LogFile); err != nil {
		return err
	}
	a.logger.Info("starting", "version", version.Number(), "commit", version.Commit(), "name", a.config.Name, "region", a.config.Region)
	a.warn(a.options.Warnings)
	return nil
}

func (a *Agent) warn(warnings []string) {
	for _, warning := range warnings {
		a.logger.Warn(warning)
	}
}

// announce ends with the risks, where they are seen, and logs them as errors, so that they are at any level.
func (a *Agent) announce() {
	a.logger.Info("started", "http", a.URL(), "server", a.server != nil, "client", a.client != nil, "data_dir", a.config.DataDir)
	if a.temporary {
		a.logger.Warn("this is a development agent: its jobs, volumes and their data are removed when it exits")
	}
	for _, risk := range exposures(a.config) {
		a.logger.Error("INSECURE: " + risk)
	}
}

func (a *Agent) onStop(stop func() error) { a.stops = append(a.stops, stop) }

// run starts a part that lasts until its turn to stop. If it ends before that, the agent has failed.
func (a *Agent) run(part func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		err := part(ctx)
		if ctx.Err() == nil {
			a.fail()
		}
		ended <- err
	}()
	a.onStop(func() error {
		cancel()
		return <-ended
	})
}

// Failed is closed if a part has stopped by itself. Stop then returns why.
func (a *Agent) Failed() <-chan struct{} { return a.failed }

// Stop ends the agent. With leave, a server first takes itself out of the cluster.
func (a *Agent) Stop(leave bool) error {
	a.logger.Info("stopping")
	if leave && a.server != nil {
		ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
		defer cancel()
		if err := a.server.Members.Leave(ctx); err != nil {
			a.logger.Warn("cannot leave the cluster", "error", err)
		}
	}
	return a.unwind()
}

func (a *Agent) unwind() (err error) {
	for _, stop := range slices.Backward(a.stops) {
		err = errors.Join(err, stop())
	}
	a.stops = nil
	return err
}

// Reload takes the certificates, log level and log file from a fresh
// configuration. Whatever is wrong with that is logged, and changes nothing.
func (a *Agent) Reload(load func() (*agentconfig.Config, []string, error)) {
	fresh, warnings, err := load()
	if err == nil {
		err = a.reload(fresh)
	}
	if err != nil {
		a.logger.Error("cannot reload, so the old configuration stays", "error", err)
		return
	}
	a.warn(warnings)
	a.logger.Info("reloaded the certificates, log level and log file; other changes need a restart")
}

func (a *Agent) reload(fresh *agentconfig.Config) error {
	if now := a.config.TLS; fresh.TLS.HTTP != now.HTTP || fresh.TLS.RPC != now.RPC || fresh.TLS.VerifyHTTPSClient != now.VerifyHTTPSClient {
		return errors.New("changing tls.http, tls.rpc or tls.verify_https_client needs a restart")
	}
	fresh.Region, fresh.Server.Enabled = a.config.Region, a.config.Server.Enabled
	if err := checkFiles(fresh); err != nil {
		return err
	}
	if err := a.output.open(fresh.LogFile); err != nil {
		return err
	}
	a.root.SetLevel(hclog.LevelFromString(fresh.LogLevel))
	if a.credentials == nil {
		return nil
	}
	return a.credentials.Reload(tlsFiles(fresh))
}
