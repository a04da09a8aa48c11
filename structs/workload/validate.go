package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// The limits on a job.
const (
	maxGroups      = 100
	maxTasks       = 100   // of one group
	maxCount       = 10000 // of one group
	maxJobCount    = 50000 // of all groups together
	maxBlocks      = 256   // volumes, ports, mounts, templates, constraints or affinities in one place
	maxVariables   = 1024  // entries of one env or meta block
	maxValueLength = 128 << 10
	maxPathLength  = 1024
	maxPort        = 65535
	maxPriority    = 100
	maxResource    = 1 << 32 // MHz or MiB, so that neither sums nor bytes overflow
	maxAttempts    = 1000000
	maxDuration    = 10 * 365 * 24 * time.Hour
)

// Validate checks all that can be checked with no state. The job must have its
// defaults filled in. The error names the block and the field.
func (j *Job) Validate() error {
	if err := cmp.Or(
		errs.AtKey("id", structs.ValidateID("job id", j.ID)),
		errs.AtKey("name", structs.ValidateName("job name", j.Name)),
		structs.Required(structs.ValidateID, "namespace", j.Namespace),
		structs.Optional(structs.ValidateName, "region", j.Region),
		structs.Optional(structs.ValidateName, "node_pool", j.NodePool),
		oneOf("type", j.Type, JobService, JobBatch, JobSystem),
		inRange("priority", j.Priority, 1, maxPriority),
		countInRange("datacenters", len(j.Datacenters), 1, maxBlocks),
		countInRange("groups", len(j.Groups), 1, maxGroups),
		validatePlacement(j.Constraints, j.Affinities),
		validateVariables("meta", j.Meta),
	); err != nil {
		return err
	}
	for _, datacenter := range j.Datacenters {
		if err := structs.ValidateName("datacenters entry", datacenter); err != nil {
			return errs.AtKey("datacenters", err)
		}
	}
	if err := eachBlock("group", j.Groups, func(g *Group) string { return g.Name }, j.validateGroup); err != nil {
		return err
	}
	total := 0
	for _, group := range j.Groups {
		total += group.Count
	}
	return cmp.Or(checkRange("the count of all groups together", total, 0, maxJobCount), j.validateSharedVolumes())
}

func (j *Job) validateGroup(g *Group) error {
	if err := cmp.Or(
		inRange("count", g.Count, 0, maxCount),
		countInRange("tasks", len(g.Tasks), 1, maxTasks),
		countInRange("volumes", len(g.Volumes), 0, maxBlocks),
		errs.InBlock("ephemeral_disk", inRange("size", g.DiskMB, 0, maxResource)),
		validateDuration("shutdown_delay", g.ShutdownDelay),
		validatePlacement(g.Constraints, g.Affinities),
		validateVariables("meta", g.Meta),
		errs.AtKey("network", validatePorts(g.Ports)),
		errs.AtKey("disconnect", validateLease(g.StopOnClientAfter)),
		errs.InBlock("reschedule", g.Reschedule.validate()),
		errs.InBlock("update", g.Update.validate()),
		errs.InBlock("migrate", g.Migrate.validate()),
	); err != nil {
		return err
	}
	if j.Type == JobSystem && g.Count > 1 {
		return errs.InvalidKey("count", "count is %d, but a system job runs once on each node", g.Count)
	}
	if err := j.validateVolumes(g); err != nil {
		return err
	}
	if err := eachBlock("task", g.Tasks, func(t *Task) string { return t.Name }, g.validateTask); err != nil {
		return err
	}
	return g.validateRoles()
}

// minLease leaves room for four heartbeats at a pace that a cluster can bear.
const minLease = time.Second

func validateLease(lease time.Duration) error {
	if lease > 0 && lease < minLease {
		return errs.InvalidKey("stop_on_client_after", "stop_on_client_after is %s; it must be at least %s", lease, minLease)
	}
	return validateDuration("stop_on_client_after", lease)
}

func validatePorts(ports []Port) error {
	if err := countInRange("ports", len(ports), 0, maxBlocks); err != nil {
		return err
	}
	for i, port := range ports {
		at := errs.Key{Name: "port", Label: port.Label}
		if err := structs.ValidateName("port label", port.Label); err != nil {
			return errs.Under(at, "", err)
		}
		// Nomad's files say to = -1 for the port that the node assigned.
		if err := cmp.Or(inRange("static", port.Static, 0, maxPort), inRange("to", port.To, -1, maxPort),
			structs.Optional(structs.ValidateName, "host_network", port.HostNetwork)); err != nil {
			return errs.Under(at, fmt.Sprintf("port %q: ", port.Label), err)
		}
		for _, earlier := range ports[:i] {
			switch {
			case earlier.Label == port.Label:
				return errs.Under(at, "", fmt.Errorf("port %q is declared twice", port.Label))
			case port.Static != 0 && earlier.Static == port.Static && earlier.HostNetwork == port.HostNetwork:
				return errs.Under(at, "", errs.InvalidKey("static", "ports %q and %q both ask for static port %d", earlier.Label, port.Label, port.Static))
			}
		}
	}
	return nil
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

func (p RollPolicy) validate() error {
	if p.HealthyDeadline > 0 && p.MinHealthyTime >= p.HealthyDeadline {
		return errs.InvalidKey("min_healthy_time", "min_healthy_time (%s) must be below healthy_deadline (%s)", p.MinHealthyTime, p.HealthyDeadline)
	}
	return cmp.Or(
		inRange("max_parallel", p.MaxParallel, 0, maxAttempts),
		validateDuration("min_healthy_time", p.MinHealthyTime),
		validateDuration("healthy_deadline", p.HealthyDeadline),
	)
}

// eachBlock checks labelled blocks: each label must be fit for a path, and unique.
func eachBlock[T any](kind string, blocks []*T, label func(*T) string, check func(*T) error) error {
	seen := make(map[string]bool, len(blocks))
	for _, block := range blocks {
		if block == nil {
			return errs.Errorf(errs.Invalid, "a %s is null", kind)
		}
		name := label(block)
		at := errs.Key{Name: kind, Label: name}
		if err := structs.ValidateID(kind+" name", name); err != nil {
			return errs.Under(at, "", err)
		}
		if seen[name] {
			return errs.Under(at, "", fmt.Errorf("%s %q is declared twice", kind, name))
		}
		seen[name] = true
		if err := check(block); err != nil {
			return errs.Under(at, fmt.Sprintf("%s %q: ", kind, name), err)
		}
	}
	return nil
}

func inRange[N int | int64](key string, n, least, most N) error {
	return errs.AtKey(key, checkRange(key, n, least, most))
}

func countInRange(things string, n, least, most int) error {
	return checkRange("the number of "+things, n, least, most)
}

func checkRange[N int | int64](what string, n, least, most N) error {
	if n < least || n > most {
		return errs.Errorf(errs.Invalid, "%s is %d; it must be from %d to %d", what, n, least, most)
	}
	return nil
}

func oneOf[S ~string](key string, value S, allowed ...S) error {
	if !slices.Contains(allowed, value) {
		return errs.InvalidKey(key, "%s %.140q is not one of %q", key, value, allowed)
	}
	return nil
}

func validateDuration(key string, d time.Duration) error {
	if d < 0 || d > maxDuration {
		return errs.InvalidKey(key, "%s is %s; it must be from zero to ten years", key, d)
	}
	return nil
}

// validateVariables checks entries that end up in a task's environment.
func validateVariables(block string, entries map[string]string) error {
	if err := countInRange(block+" entries", len(entries), 0, maxVariables); err != nil {
		return errs.AtKey(block, err)
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if err := structs.ValidateName(block+" key", key); err != nil {
			return errs.AtKey(block, errs.AtKey(key, err))
		}
		switch value := entries[key]; {
		case strings.Contains(key, "="):
			return errs.Keys(block, key).Invalid("%s key %q cannot hold an equals sign", block, key)
		case strings.Contains(value, "\x00"):
			return errs.Keys(block, key).Invalid("%s %q cannot hold a NUL byte", block, key)
		case len(value) > maxValueLength:
			return errs.Keys(block, key).Invalid("%s %q is %d bytes long; the limit is %d", block, key, len(value), maxValueLength)
		}
	}
	return nil
}

// ValidateDrain checks an order to drain a node, which is nil to cancel one, and the notes that go with it.
func ValidateDrain(drain *structs.Drain, meta map[string]string) error {
	if drain != nil && drain.Deadline > 0 {
		if err := validateDuration("deadline", drain.Deadline); err != nil {
			return err
		}
	}
	return structs.ValidateMap("meta", meta)
}
