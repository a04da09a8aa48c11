package nomad

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const quietPeriod = 30 * time.Second

// quietLogger turns a repeated warning or error into a trace line. Raft
// complains several times a second for as long as a server is down.
type quietLogger struct {
	hclog.Logger
	// running ends when the server closes its connections, which Raft complains of too.
	running context.Context

	mu   sync.Mutex
	last map[string]time.Time
}

func newQuietLogger(running context.Context, logger hclog.Logger) *quietLogger {
	return &quietLogger{Logger: logger, running: running, last: map[string]time.Time{}}
}

func (l *quietLogger) Warn(message string, args ...any) {
	l.Log(l.levelFor(message, hclog.Warn), message, args...)
}

func (l *quietLogger) Error(message string, args ...any) {
	l.Log(l.levelFor(message, hclog.Error), message, args...)
}

func (l *quietLogger) levelFor(message string, level hclog.Level) hclog.Level {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.last[message]) < quietPeriod || l.running.Err() != nil {
		return hclog.Trace
	}
	l.last[message] = time.Now()
	return level
}
