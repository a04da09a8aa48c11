package errs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Key is one step of the way to something in a file: a key, or a block.
type Key struct {
	Name string
	// Label or Nth, which counts from 1, picks one of the blocks with that name.
	Label string
	Nth   int
}

// Path is the way to something in a file, from the outside in.
type Path []Key

// Keys returns the path through blocks and keys that need no label.
func Keys(names ...string) Path { return Path{}.To(names...) }

// To returns a path that goes on through the names.
func (p Path) To(names ...string) Path {
	for _, name := range names {
		p = p.ToBlock(Key{Name: name})
	}
	return p
}

// ToBlock returns a path that goes on into the block.
func (p Path) ToBlock(block Key) Path { return append(slices.Clip(p), block) }

// String writes the path as messages do: update.canary, mount[0].target, host_volume "a": path.
func (p Path) String() string {
	var text strings.Builder
	separator := ""
	for _, key := range p {
		text.WriteString(separator + key.Name)
		separator = "."
		if key.Label != "" {
			text.WriteString(" " + Quote(key.Label))
			separator = ": "
		} else if key.Nth > 0 {
			fmt.Fprintf(&text, "[%d]", key.Nth-1)
		}
	}
	return text.String()
}

// Invalid returns a *KeyError about what the path leads to.
func (p Path) Invalid(format string, args ...any) error {
	return &KeyError{p, Errorf(Invalid, format, args...)}
}

// KeyError is an Invalid error that knows what it is about, so that whoever has the file can find the line.
type KeyError struct {
	Path Path
	Err  error
}

func (e *KeyError) Error() string { return e.Err.Error() }
func (e *KeyError) Unwrap() error { return e.Err }

// PathOf returns the path of the first *KeyError that err wraps, or nil.
func PathOf(err error) Path {
	if keyed, ok := errors.AsType[*KeyError](err); ok {
		return keyed.Path
	}
	return nil
}

// InvalidKey returns a *KeyError about one key of the block that is being checked.
func InvalidKey(name, format string, args ...any) error { return Keys(name).Invalid(format, args...) }

// Under places each error that err holds in a block, and puts the prefix before its message.
func Under(block Key, prefix string, err error) error {
	all := Split(err)
	for i, one := range all {
		all[i] = slices.Concat(Path{block}, PathOf(one)).Invalid("%s%v", prefix, one)
	}
	if len(all) == 1 {
		return all[0]
	}
	return errors.Join(all...)
}

// Split undoes errors.Join, however often that was applied.
func Split(err error) (all []error) {
	switch joined, ok := err.(interface{ Unwrap() []error }); {
	case ok:
		for _, one := range joined.Unwrap() {
			all = append(all, Split(one)...)
		}
	case err != nil:
		all = []error{err}
	}
	return all
}

// AtKey places err, which may be nil, at a key or in a block that its message need not name.
func AtKey(name string, err error) error { return Under(Key{Name: name}, "", err) }

// InBlock places err, which may be nil, in a block, and names the block in its message.
func InBlock(name string, err error) error { return Under(Key{Name: name}, name+": ", err) }
