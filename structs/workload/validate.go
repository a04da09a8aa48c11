package workload

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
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

// eachBlock checks labelled blocks: each label must be fit for a path, and unique.
func eachBlock[T any](kind string, blocks []*T, label func(*T) string, check func(*T) error) error {
	seen, problems := make(map[string]bool, len(blocks)), []error(nil)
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
			problems = append(problems, errs.Under(at, fmt.Sprintf("%s %q: ", kind, name), err))
		}
	}
	return errors.Join(problems...)
}

// eachNumbered checks the blocks of a kind that has no label. Messages call each by its title.
func eachNumbered[T any](kind string, blocks []T, title func(T) string, check func(T) error) error {
	if err := countInRange(kind+" blocks", len(blocks), 0, maxBlocks); err != nil {
		return err
	}
	var problems []error
	for i, block := range blocks {
		if err := check(block); err != nil {
			problems = append(problems, errs.Under(errs.Key{Name: kind, Nth: i + 1}, fmt.Sprintf("%s %.140q: ", kind, title(block)), err))
		}
	}
	return errors.Join(problems...)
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

func validateFileMode(what, mode string) error {
	if bits, err := strconv.ParseUint(mode, 8, 32); err != nil || bits > 0o7777 {
		return errs.Errorf(errs.Invalid, `%s %.140q is not an octal file mode such as "0750"`, what, mode)
	}
	return nil
}

func rooted(p string) string { return path.Clean("/" + p) }

// validatePath refuses a path that could climb out of the folder that it is
// joined to. The node checks again once ${…} is filled in and links are known.
func validatePath(what, p string) error {
	switch {
	case p == "":
		return errs.Errorf(errs.Invalid, "%s is required", what)
	case len(p) > maxPathLength:
		return errs.Errorf(errs.Invalid, "%s is %d bytes long; the limit is %d", what, len(p), maxPathLength)
	case slices.Contains(strings.Split(p, "/"), ".."):
		return errs.Errorf(errs.Invalid, `%s %.140q cannot hold ".."`, what, p)
	}
	return structs.ValidateText(what, p)
}
