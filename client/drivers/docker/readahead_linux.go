package docker

import (
	"bytes"
	"context"
	"io"
	"sync"
	"time"
)

const (
	// maxChunks of chunkSize are more than all the buffers between a command and its supervisor.
	chunkSize, maxChunks = 32 << 10, 256
	exitPoll             = 50 * time.Millisecond
)

// readAhead is a command's output. Two seconds after the command's exit, the daemon
// drops what it has not been able to pass on. So a slow reader holds the command up
// while that runs, and the rest is fetched as soon as it has exited.
type readAhead struct {
	chunks chan []byte
	// wanted asks for the next chunk.
	wanted chan struct{}
	rest   []byte
	// err is set before chunks is closed.
	err error
	// stop returns once the stream is no longer read. Close that first.
	stop func()
}

// newReadAhead reads the stream until that ends or stop is called.
func newReadAhead(stream io.Reader, running func() bool) *readAhead {
	ctx, cancel := context.WithCancel(context.Background())
	var reading sync.WaitGroup
	r := &readAhead{chunks: make(chan []byte, maxChunks), wanted: make(chan struct{}, 1)}
	r.stop = func() { cancel(); reading.Wait() }
	reading.Go(func() {
		defer close(r.chunks)
		buffer := make([]byte, chunkSize)
		for exited := false; r.err == nil; {
			exited = exited || r.awaitReader(ctx, running)
			var n int
			n, r.err = stream.Read(buffer)
			select {
			case r.chunks <- bytes.Clone(buffer[:n]):
			case <-ctx.Done():
				r.err = ctx.Err()
			}
		}
	})
	return r
}

func (r *readAhead) awaitReader(ctx context.Context, running func() bool) (exited bool) {
	for {
		select {
		case <-r.wanted:
			return false
		case <-ctx.Done():
			return false
		case <-time.After(exitPoll):
			if !running() {
				return true
			}
		}
	}
}

func (r *readAhead) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		select {
		case r.wanted <- struct{}{}:
		default:
		}
		var open bool
		if r.rest, open = <-r.chunks; !open {
			return 0, r.err
		}
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
