package workload

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Provider says whose catalog a service is for.
type Provider string

// The providers. Consul's services go to the built-in catalog too, on a node that knows of no Consul.
const (
	ProviderConsul Provider = "consul"
	ProviderNomad  Provider = "nomad"
)

// AddressMode says which address a service or a check has.
type AddressMode string

// The modes. Auto is the host's.
const (
	AddressAuto   AddressMode = "auto"
	AddressHost   AddressMode = "host"
	AddressAlloc  AddressMode = "alloc"
	AddressDriver AddressMode = "driver"
)

// OnUpdate says what an update waits for of a check.
type OnUpdate string

// The choices.
const (
	RequireHealthy OnUpdate = "require_healthy"
	IgnoreWarnings OnUpdate = "ignore_warnings"
	IgnoreCheck    OnUpdate = "ignore"
)

// Accepts reports whether an update may go on with a check in that status.
func (o OnUpdate) Accepts(status structs.CheckStatus) bool {
	return status == structs.CheckPassing || o == IgnoreCheck || o == IgnoreWarnings && status == structs.CheckWarning
}

// Service is a service block. The node fills in each ${…} in it.
type Service struct {
	Name     string
	Provider Provider
	// Port is a label or a number, or empty for none.
	Port        string
	AddressMode AddressMode
	Address     string
	// Task is the task of a group's service, for its checks, or empty.
	Task                              string
	Tags, CanaryTags                  []string
	Meta, CanaryMeta, TaggedAddresses map[string]string
	EnableTagOverride                 bool
	Weights                           Weights
	OnUpdate                          OnUpdate
	Checks                            []Check
}

// Weights are those of an SRV record.
type Weights struct{ Passing, Warning int }

// CheckType says how a check asks.
type CheckType string

// The types of check.
const (
	CheckHTTP   CheckType = "http"
	CheckTCP    CheckType = "tcp"
	CheckGRPC   CheckType = "grpc"
	CheckScript CheckType = "script"
)

// Check is a check block, with what it inherits from its service filled in.
type Check struct {
	Name, Notes       string
	Type              CheckType
	Interval, Timeout time.Duration
	Port              string
	AddressMode       AddressMode
	// Task is where a script runs, and what Restart restarts. If it is empty in a group's service, that is every task.
	Task          string
	InitialStatus structs.CheckStatus
	OnUpdate      OnUpdate
	// These count results in a row.
	SuccessBeforePassing, FailuresBeforeWarning, FailuresBeforeCritical int
	Restart                                                             CheckRestart

	Protocol, Method, Path, Body string
	Header                       map[string][]string
	TLSServerName                string
	TLSSkipVerify                bool
	GRPCService                  string
	GRPCUseTLS                   bool
	Command                      string
	Args                         []string
}

// CheckRestart restarts a task whose check has failed Limit times in a row. A Limit of zero never does.
type CheckRestart struct {
	Limit          int
	Grace          time.Duration
	IgnoreWarnings bool
}

// AllServices yields the group's services and then its tasks', each with its task or nil.
func (g *Group) AllServices() iter.Seq2[*Task, *Service] {
	return func(yield func(*Task, *Service) bool) {
		for i := range g.Services {
			if !yield(nil, &g.Services[i]) {
				return
			}
		}
		for _, task := range g.Tasks {
			for i := range task.Services {
				if !yield(task, &task.Services[i]) {
					return
				}
			}
		}
	}
}

// HasServices reports whether the group or any of its tasks has one.
func (g *Group) HasServices() bool {
	for range g.AllServices() {
		return true
	}
	return false
}

// HasChecks reports whether any of its services has one.
func (g *Group) HasChecks() bool {
	for _, service := range g.AllServices() {
		if len(service.Checks) > 0 {
			return true
		}
	}
	return false
}

const (
	minCheckTime = time.Second
	// maxServiceText bounds the tags and the meta of a service, which each of its instances has in the catalog.
	maxServiceText = 32 << 10
)

// validateServices takes nil for the task of the group's own.
func (g *Group) validateServices(task *Task, services []Service) error {
	return eachNumbered("service", services, func(s Service) string { return s.Name }, func(s Service) error { return g.validateService(task, &s) })
}

func isFilledIn(text string) bool { return strings.Contains(text, "${") }

func (g *Group) validateService(task *Task, s *Service) error {
	if !isFilledIn(s.Name) {
		if err := structs.Required(structs.ValidateServiceName, "name", s.Name); err != nil {
			return err
		}
	}
	if s.Address != "" && s.AddressMode != AddressAuto {
		return errs.InvalidKey("address", `address needs address_mode = "auto"`)
	}
	err := errors.Join(
		oneOf("provider", s.Provider, ProviderConsul, ProviderNomad),
		oneOf("on_update", s.OnUpdate, RequireHealthy, IgnoreWarnings, IgnoreCheck),
		g.validateAddress(task, s.AddressMode, s.Port), g.validateTaskName(task, s.Task),
		checkRange("the length of its tags and meta", len(fmt.Sprint(s.Tags, s.CanaryTags, s.Meta, s.CanaryMeta, s.TaggedAddresses)), 0, maxServiceText),
		errs.InBlock("weights", cmp.Or(inRange("passing", s.Weights.Passing, 1, maxPort), inRange("warning", s.Weights.Warning, 0, maxPort))),
	)
	if err != nil {
		return err // its checks would repeat what they inherit
	}
	return eachNumbered("check", s.Checks, func(c Check) string { return c.Name }, func(c Check) error { return g.validateCheck(task, c) })
}

func (g *Group) validateTaskName(own *Task, name string) error {
	switch {
	case name == "":
	case own != nil && name != own.Name:
		return errs.InvalidKey("task", "task is %.140q, but a task's service can name no other", name)
	case g.Task(name) == nil:
		return errs.InvalidKey("task", "the group has no task %.140q", name)
	}
	return nil
}

func (g *Group) validateAddress(task *Task, mode AddressMode, port string) error {
	number, notNumber := strconv.Atoi(port)
	switch {
	case mode == AddressDriver && (task == nil || !task.InContainer()):
		return errs.InvalidKey("address_mode", `address_mode = "driver" is for the service of a task that runs in a container`)
	case mode == AddressAlloc && !g.Network.HasAddress():
		return errs.InvalidKey("address_mode", `address_mode = "alloc" needs a network of the group's own`)
	case port == "" || isFilledIn(port) || g.HasPort(task, port):
	case notNumber != nil:
		return errs.InvalidKey("port", "the group's network has no port %.140q", port)
	case number < 1 || number > maxPort:
		return inRange("port", number, 1, maxPort)
	}
	return oneOf("address_mode", mode, AddressAuto, AddressHost, AddressAlloc, AddressDriver)
}

func (g *Group) validateCheck(task *Task, c Check) error {
	switch {
	case c.Type == CheckScript && c.Command == "":
		return errs.InvalidKey("command", "a script check needs a command")
	case c.Type == CheckScript && task == nil && c.Task == "":
		return errs.InvalidKey("task", "a script check of a group's service needs a task to run in")
	case c.Type != CheckScript && c.Port == "":
		return errs.InvalidKey("port", "the check needs a port, and its service has none")
	case c.Type == CheckHTTP && (c.Path == "" || strings.Contains(strings.SplitN(c.Path, "?", 2)[0], "://")):
		return errs.InvalidKey("path", `an http check needs a path, such as "/health"`)
	case c.Interval < minCheckTime:
		return errs.InvalidKey("interval", "interval is %s; it must be at least %s", c.Interval, minCheckTime)
	case c.Timeout <= 0:
		return errs.InvalidKey("timeout", "timeout is required, and must be above zero")
	}
	return cmp.Or(
		oneOf("type", c.Type, CheckHTTP, CheckTCP, CheckGRPC, CheckScript),
		oneOf("protocol", cmp.Or(c.Protocol, "http"), "http", "https"),
		oneOf("initial_status", cmp.Or(c.InitialStatus, structs.CheckCritical), structs.CheckPassing, structs.CheckWarning, structs.CheckCritical),
		oneOf("on_update", c.OnUpdate, RequireHealthy, IgnoreWarnings, IgnoreCheck),
		validateDuration("interval", c.Interval), validateDuration("timeout", c.Timeout),
		g.validateAddress(task, c.AddressMode, c.Port), g.validateTaskName(task, c.Task),
		inRange("success_before_passing", c.SuccessBeforePassing, 0, maxAttempts),
		inRange("failures_before_warning", c.FailuresBeforeWarning, 0, maxAttempts),
		inRange("failures_before_critical", c.FailuresBeforeCritical, 0, maxAttempts),
		errs.InBlock("check_restart", cmp.Or(inRange("limit", c.Restart.Limit, 0, maxAttempts), validateDuration("grace", c.Restart.Grace))),
	)
}
