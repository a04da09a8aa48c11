package agent

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
)

const (
	systemdTimeout = 5 * time.Second
	// lastDrain bounds a drain on a machine that is going down, as systemd cuts the power half an hour after the order.
	lastDrain = 10 * time.Minute
)

// SettleWork does what a client owes its tasks when it is told to stop, and comes before Stop. With leave it
// drains the node, if the agent's file says so. It stops the tasks if the machine is going down, and else gets them time for the agent's return.
func (a *Agent) SettleWork(ctx context.Context, leave bool) {
	if a.client == nil {
		return
	}
	// A development agent stops its tasks anyway.
	a.poweringDown = !a.config.Dev && a.machineGoingDown(ctx)
	if given := a.config.Client.DrainOnShutdown; leave && given != nil {
		drain := structs.Drain{Deadline: given.Deadline, IgnoreSystemJobs: given.IgnoreSystemJobs}
		if given.Force {
			drain.Deadline = -1
		}
		a.drain(ctx, drain)
	}
	if a.poweringDown {
		a.logger.Info("the machine is going down: stopping the tasks, their mounts and the plugins")
		if err := a.client.PowerDown(ctx); err != nil {
			a.logger.Error("cannot stop all the node's work", "error", err)
		}
	} else if !a.config.Dev {
		if err := a.client.TakeLeave(ctx); err != nil {
			a.logger.Warn("the agent has no leave to stop, so its node goes down and its leases end as usual", "error", err)
		}
	}
}

func (a *Agent) drain(ctx context.Context, drain structs.Drain) {
	if a.poweringDown {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lastDrain)
		defer cancel()
	}
	a.logger.Info("draining the node before the agent stops; another signal ends the wait")
	if err := a.client.Drain(ctx, drain); err != nil {
		a.logger.Error("the node is not drained", "error", err)
	}
}

// machineGoingDown asks systemd, if that has started the agent. In doubt only the agent stops.
func (a *Agent) machineGoingDown(ctx context.Context) bool {
	if os.Getenv("INVOCATION_ID") == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, systemdTimeout)
	defer cancel()
	// It fails for every answer but "running".
	answer, err := exec.CommandContext(ctx, "systemctl", "is-system-running").Output()
	if len(answer) == 0 {
		a.logger.Warn("cannot ask systemd whether the machine is going down, so the tasks run on", "error", err)
	}
	return strings.TrimSpace(string(answer)) == "stopping"
}
