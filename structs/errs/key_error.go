package errs

import (
	"errors"
	"regexp"
	"slices"
)

// Key is one step of the way to something in a file: a key, or a block.
type Key struct {
	Name string
	// Label or Nth, which counts from 1, picks one of the blocks with that name.
	Label string
	Nth   int
}

// KeyError is an ErrInvalid that knows what it is about, so that whoever has the file can find the line.
type KeyError struct {
	Path []Key
	Err  error
}

func (e *KeyError) Error() string { return e.Err.Error() }
func (e *KeyError) Unwrap() error { return e.Err }

const maxKeyDepth = 8

var keyAndLabel = regexp.MustCompile(`([\w-]+)(?: "([^"]*)")?`)

// KeyPath reads a field as messages name it: "count", "update.canary", `host_volume "a": path`.
// Words after the keys do no harm, as a path is followed only as far as the file has it.
func KeyPath(field string) (path []Key) {
	for _, match := range keyAndLabel.FindAllStringSubmatch(field, maxKeyDepth) {
		path = append(path, Key{Name: match[1], Label: match[2]})
	}
	return path
}

func InvalidKey(field, format string, args ...any) error {
	return &KeyError{KeyPath(field), Errorf(Invalid, format, args...)}
}

// Under places err, which may be nil, in a block, and puts the prefix before its message.
func Under(block Key, prefix string, err error) error {
	if err == nil {
		return nil
	}
	var inner []Key
	if keyed, ok := errors.AsType[*KeyError](err); ok {
		inner = keyed.Path
	}
	return &KeyError{slices.Concat([]Key{block}, inner), Errorf(Invalid, "%s%v", prefix, err)}
}

// AtKey places err, which may be nil, at a key or in a block that its message need not name.
func AtKey(name string, err error) error { return Under(Key{Name: name}, "", err) }

func InBlock(name string, err error) error { return Under(Key{Name: name}, name+": ", err) }
