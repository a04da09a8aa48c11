package httpapi

import (
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

const (
	maxHeaderSize = 64 << 10
	// maxBodySize leaves room for a job and the file that it was read from.
	maxBodySize = 8 << 20
	bodyTimeout = time.Minute
	// maxNesting is how deep a body's JSON may nest: a job file's limit, with a list around each block.
	maxNesting = 160

	maxBlockingQueries = 8192
	maxStreams         = 1024
	defaultWait        = 5 * time.Minute
	maxWait            = 10 * time.Minute
)

// slots bounds how many requests of one kind are open.
type slots struct {
	taken chan struct{}
	what  string
}

func newSlots(limit int, what string) slots { return slots{make(chan struct{}, limit), what} }

// take never waits. Unless it fails, the caller must give the slot back.
func (s slots) take() error {
	select {
	case s.taken <- struct{}{}:
		return nil
	default:
		return errs.Errorf(errs.Limit, "this server has %d %s open, which is its limit; try again later", cap(s.taken), s.what)
	}
}

func (s slots) give() { <-s.taken }

// nesting returns how deep the brackets of JSON text go.
func nesting(text []byte) (deepest int) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '"':
			quoted = !quoted
		case quoted && b == '\\':
			i++
		case quoted:
		case b == '{' || b == '[':
			depth++
			deepest = max(deepest, depth)
		case b == '}' || b == ']':
			depth--
		}
	}
	return deepest
}
