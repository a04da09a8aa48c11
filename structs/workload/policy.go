package workload

import (
	"cmp"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// RestartMode says what follows the last restart attempt of an interval.
type RestartMode string

// The restart modes.
const (
	RestartFail  RestartMode = "fail"
	RestartDelay RestartMode = "delay"
)

// RestartPolicy says when a task that has exited is started again on its node.
type RestartPolicy struct {
	Attempts        int
	Interval, Delay time.Duration
	Mode            RestartMode
}

func (p RestartPolicy) validate() error {
	if p.Interval == 0 && (p.Attempts > 0 || p.Mode == RestartDelay) {
		return errs.InvalidKey("interval", "interval must be above zero")
	}
	return cmp.Or(
		inRange("attempts", p.Attempts, 0, maxAttempts),
		validateDuration("interval", p.Interval),
		validateDuration("delay", p.Delay),
		oneOf("mode", p.Mode, RestartFail, RestartDelay),
	)
}

// DelayFunction says how the wait between reschedules grows.
type DelayFunction string

// The delay functions.
const (
	DelayConstant    DelayFunction = "constant"
	DelayExponential DelayFunction = "exponential"
	DelayFibonacci   DelayFunction = "fibonacci"
)

// ReschedulePolicy says when a failed allocation is replaced.
type ReschedulePolicy struct {
	Attempts                  int
	Unlimited                 bool
	Interval, Delay, MaxDelay time.Duration
	DelayFunction             DelayFunction
}

func (p ReschedulePolicy) validate() error {
	if err := cmp.Or(
		inRange("attempts", p.Attempts, 0, maxAttempts),
		validateDuration("interval", p.Interval),
		validateDuration("delay", p.Delay),
		validateDuration("max_delay", p.MaxDelay),
	); err != nil || !p.Unlimited && p.Attempts == 0 {
		return err
	}
	switch {
	case !p.Unlimited && p.Interval == 0:
		return errs.InvalidKey("attempts", "attempts needs an interval to count them in")
	case p.Unlimited && p.Delay == 0:
		return errs.InvalidKey("delay", "unlimited needs a delay above zero, or a failing task would be replaced without pause")
	}
	return oneOf("delay_function", p.DelayFunction, DelayConstant, DelayExponential, DelayFibonacci)
}

// RollPolicy paces the replacement of a group's allocations.
type RollPolicy struct {
	// MaxParallel is zero to replace all at once.
	MaxParallel                     int
	MinHealthyTime, HealthyDeadline time.Duration
	// HealthCheck is empty for ByChecks.
	HealthCheck HealthCheck `codec:",omitempty" since:"2,optional"`

	// The rest are only an update's. ProgressDeadline is nil for the default. Stagger is only a system job's.
	ProgressDeadline *time.Duration `codec:",omitempty" since:"2,optional"`
	Stagger          time.Duration  `codec:",omitempty" since:"2,optional"`
	AutoRevert       bool           `codec:",omitempty" since:"2,optional"`
	AutoPromote      bool           `codec:",omitempty" since:"2,optional"`
	Canary           int            `codec:",omitempty" since:"2"`
	RevertData       bool           `codec:",omitempty" since:"2"`
}

// HealthCheck says what makes an allocation healthy, besides that its tasks run.
type HealthCheck string

// The choices.
const (
	ByChecks     HealthCheck = "checks"
	ByTaskStates HealthCheck = "task_states"
	ByHand       HealthCheck = "manual"
)

func (p RollPolicy) validate(more ...HealthCheck) error {
	if p.HealthyDeadline > 0 && p.MinHealthyTime >= p.HealthyDeadline {
		return errs.InvalidKey("min_healthy_time", "min_healthy_time (%s) must be below healthy_deadline (%s)", p.MinHealthyTime, p.HealthyDeadline)
	}
	return cmp.Or(
		inRange("max_parallel", p.MaxParallel, 0, maxAttempts),
		oneOf("health_check", cmp.Or(p.HealthCheck, ByChecks), append([]HealthCheck{ByChecks, ByTaskStates}, more...)...),
		inRange("canary", p.Canary, 0, maxCount),
		validateDuration("progress_deadline", *cmp.Or(p.ProgressDeadline, new(time.Duration))),
		validateDuration("stagger", p.Stagger),
		validateDuration("min_healthy_time", p.MinHealthyTime),
		validateDuration("healthy_deadline", p.HealthyDeadline),
	)
}
