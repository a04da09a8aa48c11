// Package driverconfig decodes and checks the config block of a task, for each
// driver. A block is a JSON object, in which a nested block may be an object or a
// list of objects. No key is ignored: one that is unknown or unsupported is an
// error that names it. A value that still holds ${…} is checked on the node.
package driverconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pannier-io/pannier/structs/errs"
)

// The drivers' names.
const (
	DriverExec    = "exec"
	DriverRawExec = "raw_exec"
	DriverDocker  = "docker"
	DriverPodman  = "podman"
)

// RunsContainers reports whether DecodeContainer reads the driver's config.
func RunsContainers(driver string) bool { return driver == DriverDocker || driver == DriverPodman }

// Validate checks a task's driver name and config block.
func Validate(driver string, config json.RawMessage) (err error) {
	switch driver {
	case DriverExec, DriverRawExec:
		_, err = DecodeProcess(config)
	default:
		_, err = DecodeContainer(driver, config)
	}
	return err
}

// Process is the config of exec and of raw_exec.
type Process struct {
	Command string   `key:"command"`
	Args    []string `key:"args"`
	WorkDir string   `key:"work_dir"`
}

// DecodeProcess reads the config of an exec or raw_exec task.
func DecodeProcess(config json.RawMessage) (*Process, error) {
	var p Process
	if err := decode(config, &p); err != nil {
		return nil, err
	}
	if err := errors.Join(required(inConfig("command"), p.Command), absolute(inConfig("work_dir"), p.WorkDir)); err != nil {
		return nil, err
	}
	return &p, nil
}

func unresolved(value string) bool { return strings.Contains(value, "${") }

func required(key errs.Path, value string) error {
	if value == "" {
		return badKey(key, " is required")
	}
	return nil
}

// check accepts a value that is unset, is not final yet, or is ok.
func check(key errs.Path, value string, ok bool, want string) error {
	if ok || value == "" || unresolved(value) {
		return nil
	}
	return badKey(key, ": %q is not %s", value, want)
}

func between(key errs.Path, n, least, most int64) error {
	return check(key, strconv.FormatInt(n, 10), n >= least && n <= most, fmt.Sprintf("from %d to %d", least, most))
}

func absolute(key errs.Path, value string) error {
	return check(key, value, strings.HasPrefix(value, "/"), "an absolute path")
}

func oneOf(key errs.Path, value string, choices ...string) error {
	return check(key, value, slices.Contains(choices, value), "one of "+strings.Join(choices, ", "))
}

// inConfig returns the way from a task to a key of its config block.
func inConfig(names ...string) errs.Path { return errs.Keys("config").To(names...) }

// nthInConfig returns the way from a task to one of the blocks with a name, counting from zero.
func nthInConfig(name string, i int) errs.Path {
	return inConfig().ToBlock(errs.Key{Name: name, Nth: i + 1})
}

func badKey(key errs.Path, format string, args ...any) error {
	return key.Invalid("config key %q%s", key[1:], fmt.Sprintf(format, args...))
}
