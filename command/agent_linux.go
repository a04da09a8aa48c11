package command

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/pannier-io/pannier/agent"
	"github.com/pannier-io/pannier/internal/sandbox"
)

func runAgent(c *call, options *agentOptions) error {
	config, warnings, err := options.load()
	if err != nil {
		return err
	}
	if config.Dev && config.Client.Enabled {
		if err := sandbox.EnterUnlessRoot(); err != nil {
			return fmt.Errorf("-dev has to mount volumes: %w", err)
		}
	}
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	// A log reader that goes away must not take the agent with it. Ignoring the signal would be inherited by tasks.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	a, err := agent.Start(config, agent.Options{Output: c.env.Stdout, ConfigPaths: *options.paths, Warnings: warnings})
	if err != nil {
		return err
	}
	for {
		select {
		case <-c.ctx.Done():
			return a.Stop(false)
		case <-a.Failed():
			return a.Stop(false)
		case received := <-signals:
			switch received {
			case os.Interrupt:
				return stopAgent(c.ctx, a, config.LeaveOnInterrupt)
			case syscall.SIGTERM:
				return stopAgent(c.ctx, a, config.LeaveOnTerminate)
			}
			a.Reload(options.load)
		}
	}
}

// stopAgent waits for the node's work only until the next signal.
func stopAgent(ctx context.Context, a *agent.Agent, leave bool) error {
	ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), os.Interrupt, syscall.SIGTERM)
	defer stop()
	a.SettleWork(ctx, leave)
	return a.Stop(leave)
}
