package services

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/workload"
)

const eventUnhealthy workload.TaskEventType = "Restart Signaled"

// A checker runs one check.
type checker struct {
	check
	// number is that of its owner's run.
	number int
	stop   func()
	// hurry has it look at its verdict again.
	hurry watch.Notifier

	mu      sync.Mutex
	verdict verdict
	last    result
	at      time.Time
}

// task is the one that the check is about, or empty for all of the group's.
func (c check) task() string { return cmp.Or(c.Task, c.owner) }

func (c *checker) state() wire.CheckResult {
	c.mu.Lock()
	defer c.mu.Unlock()
	return wire.CheckResult{
		ID: c.id, Name: c.Name, Service: c.service, Task: c.owner, Status: c.verdict.status, Readiness: c.OnUpdate == workload.IgnoreCheck,
		At: c.at, Code: c.last.code, Output: c.last.output,
	}
}

// taskStarted asks at once, and forgives what has failed while the task was down.
func (c *checker) taskStarted() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.verdict = c.verdict.restarted(time.Now())
	c.hurry.Notify()
}

func (c *checker) run(ctx context.Context, tasks map[string]hook.Task, changed func()) {
	for {
		began := time.Now()
		found := c.probe(ctx, tasks[c.task()])
		if ctx.Err() != nil {
			return
		}
		c.mu.Lock()
		before := c.verdict.status
		c.verdict, c.last, c.at = c.verdict.after(c.Check, found.status, began), found, began
		now := c.verdict
		if now.callsForRestart(c.Check) {
			c.verdict = now.restarted(time.Now())
		}
		if c.mu.Unlock(); now.status != before {
			changed()
		}
		if now.callsForRestart(c.Check) {
			c.restart(tasks, found)
		}
		watch.Until(ctx, c.hurry, now.nextRun(c.Check, time.Now()))
	}
}

// restart counts against the tasks' restart policy, so that one which never recovers is placed elsewhere.
func (c *checker) restart(tasks map[string]hook.Task, last result) {
	for name, task := range tasks {
		if config := task.Config(); name == c.task() || c.task() == "" && (config.Hook == "" || config.Sidecar) {
			task.Fail(eventUnhealthy, fmt.Errorf("check %q of service %q has failed %d times in a row: %s", c.Name, c.service, c.Restart.Limit, last.output))
		}
	}
}
