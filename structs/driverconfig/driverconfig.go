// Package driverconfig decodes and checks the config block of a task, for each
// driver. A block is a JSON object, in which a nested block may be an object or a
// list of objects. No key is ignored: one that is unknown or unsupported is an
// error that names it. A value that still holds ${…} is checked on the node.
package driverconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-viper/mapstructure/v2"
)

// The drivers' names.
const (
	DriverExec    = "exec"
	DriverRawExec = "raw_exec"
	DriverDocker  = "docker"
)

// Validate checks a task's driver name and config block.
func Validate(driver string, config json.RawMessage) (err error) {
	switch driver {
	case DriverExec, DriverRawExec:
		_, err = DecodeProcess(config)
	case DriverDocker:
		_, err = DecodeDocker(config)
	default:
		err = &KeyError{"driver", fmt.Sprintf("driver %q is not supported: use docker, exec or raw_exec", driver)}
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
	if err := errors.Join(required("command", p.Command), absolute("work_dir", p.WorkDir)); err != nil {
		return nil, err
	}
	return &p, nil
}

func decode[T any](config json.RawMessage, into *T) error {
	var block map[string]any
	if len(config) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(config))
		decoder.UseNumber()
		if err := decoder.Decode(&block); err != nil {
			return fmt.Errorf("config is not an object: %w", err)
		}
	}
	var seen mapstructure.Metadata
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: into, Metadata: &seen, TagName: "key", WeaklyTypedInput: true, DecodeHook: asHCL,
	})
	if err != nil {
		return err
	}
	if err := decoder.Decode(block); err != nil {
		if field, ok := errors.AsType[*mapstructure.DecodeError](err); ok {
			return badKey(field.Name(), ": %v", field.Unwrap())
		}
		return fmt.Errorf("config: %w", err)
	}
	slices.Sort(seen.Unused)
	var problems []error
	for _, key := range seen.Unused {
		problems = append(problems, badKey(key, " is unknown or not supported"))
	}
	return errors.Join(problems...)
}

// asHCL converts as HCL does: true is "true", and blocks that stand for one
// object are merged.
func asHCL(_, to reflect.Type, value any) (any, error) {
	switch value := value.(type) {
	case bool:
		if to.Kind() == reflect.String {
			return strconv.FormatBool(value), nil
		}
	case []any:
		if to.Kind() == reflect.Struct || to.Kind() == reflect.Map {
			merged := map[string]any{}
			for _, element := range value {
				block, ok := element.(map[string]any)
				if !ok {
					return nil, errors.New("expected a block")
				}
				maps.Copy(merged, block)
			}
			return merged, nil
		}
	}
	return value, nil
}

func unresolved(value string) bool { return strings.Contains(value, "${") }

func required(key, value string) error {
	if value == "" {
		return badKey(key, " is required")
	}
	return nil
}

// check accepts a value that is unset, is not final yet, or is ok.
func check(key, value string, ok bool, want string) error {
	if ok || value == "" || unresolved(value) {
		return nil
	}
	return badKey(key, ": %q is not %s", value, want)
}

func absolute(key, value string) error {
	return check(key, value, strings.HasPrefix(value, "/"), "an absolute path")
}

func oneOf(key, value string, choices ...string) error {
	return check(key, value, slices.Contains(choices, value), "one of "+strings.Join(choices, ", "))
}

// KeyError is an error about one of a task's keys.
type KeyError struct {
	// Key is the way to it from the task, as in "config.image".
	Key     string
	message string
}

func (e *KeyError) Error() string { return e.message }

func badKey(key, format string, args ...any) error {
	return &KeyError{"config." + key, fmt.Sprintf("config key %q", key) + fmt.Sprintf(format, args...)}
}
