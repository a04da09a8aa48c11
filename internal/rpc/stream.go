package rpc

import (
	"context"
	"net"
	"sync"

	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// inputWindow is how many inputs a caller may send ahead of its handler. With that bound the
	// handler's end can always read on, so it hears at once of a caller that has gone.
	inputWindow = 16
	// maxInputSize bounds each input, in bytes.
	maxInputSize = 256 << 10
)

// Stream names a call with any number of replies. It goes on the bulk connection.
type Stream[Request, Item any] string

// Call hands each item to emit, until the stream ends or emit fails.
func (s Stream[Request, Item]) Call(ctx context.Context, to Target, request *Request, emit func(*Item) error) error {
	return Duplex[Request, struct{}, Item](s).Call(ctx, to, request, nil, emit)
}

// Handle serves the stream. emit blocks while the caller is behind, and keeps no hold on the item.
func (s Stream[Request, Item]) Handle(mux *Mux, serve func(ctx context.Context, request *Request, emit func(*Item) error) error) {
	Duplex[Request, struct{}, Item](s).Handle(mux, func(ctx context.Context, request *Request, _ <-chan *struct{}, emit func(*Item) error) error {
		return serve(ctx, request, emit)
	})
}

// Duplex names a Stream whose caller goes on sending too.
type Duplex[Request, Input, Output any] string

// Call takes from input as fast as the handler does, and hands each output to emit. Closing
// input closes the handler's, and the call goes on until the handler returns or emit fails.
func (d Duplex[Request, Input, Output]) Call(ctx context.Context, to Target, request *Request, input <-chan *Input, emit func(*Output) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c, err := startBulk(ctx, to, string(d), request)
	if err != nil {
		return err
	}
	unread := make(chan struct{}, inputWindow)
	defer c.sendWhileOpen(ctx, func(ctx context.Context) {
		if err := sendInputs(ctx, c.stream, input, unread); err != nil {
			cancel(err)
		}
	})()
	for {
		f, err := c.next(ctx)
		if f == nil {
			return err
		}
		if f.kind == frameCredit {
			select {
			case <-unread:
			default:
			}
			continue
		}
		output, err := decode[Output](*f, frameValue)
		if err != nil {
			return c.lost(ctx, err)
		}
		if err := emit(output); err != nil {
			return err
		}
	}
}

// sendInputs fails only for an input that cannot be sent. A broken stream is the reader's to report.
func sendInputs[Input any](ctx context.Context, stream net.Conn, input <-chan *Input, unread chan<- struct{}) error {
	for {
		select {
		case unread <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
		select {
		case value, more := <-input:
			if !more {
				_ = writeFrame(stream, frameEnd, nil)
				return nil
			}
			message, err := appendFrame(nil, frameValue, value)
			if err != nil {
				return err
			}
			if size := int64(len(message) - frameHeaderSize); size > maxInputSize {
				return tooLarge(size, maxInputSize)
			}
			_, _ = stream.Write(message)
		case <-ctx.Done():
			return nil
		}
	}
}

// Handle serves the call. input is closed only if the caller closes it; the context ends if the caller
// goes. emit is safe for concurrent use, blocks while the caller is behind, and keeps no hold on the output.
func (d Duplex[Request, Input, Output]) Handle(mux *Mux, serve func(ctx context.Context, request *Request, input <-chan *Input, emit func(*Output) error) error) {
	mux.add(string(d), func(ctx context.Context, stream net.Conn) (*frame, error) {
		request, err := readRequest[Request](stream)
		if err != nil {
			return nil, err
		}
		queue, input := make(chan *Input, inputWindow), make(chan *Input)
		serveOpen(ctx, stream, func() { queueInputs(stream, queue) }, func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(ctx)
			var passer sync.WaitGroup
			defer passer.Wait()
			defer cancel()
			passer.Go(func() { passInputs(ctx, stream, queue, input) })
			return serve(ctx, request, input, func(output *Output) error { return writeFrame(stream, frameValue, output) })
		})
		return nil, nil
	})
}

// serveOpen runs a stream's handler beside read, which returns when the caller has gone or has
// broken the protocol. It sends the last frame, and then waits for the caller to close the stream:
// yamux resets one that this end closed some time ago, and a slow caller would lose the end of it.
func serveOpen(ctx context.Context, stream net.Conn, read func(), serve func(context.Context) error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var reader sync.WaitGroup
	defer reader.Wait()
	defer func() { _ = stream.SetReadDeadline(expired) }()
	reader.Go(func() {
		read()
		_ = stream.SetWriteDeadline(expired)
		cancel()
	})
	if err := serve(ctx); err != nil {
		_ = writeFrame(stream, frameError, errs.AsError(err))
	} else {
		_ = writeFrame(stream, frameEnd, nil)
	}
	<-ctx.Done()
}

// queueInputs never waits for the handler.
func queueInputs[Input any](stream net.Conn, queue chan<- *Input) {
	for {
		f, err := readFrame(stream, maxInputSize)
		if err != nil {
			return
		}
		if f.kind == frameEnd {
			close(queue)
			_, _ = readFrame(stream, 0) // nothing may follow, so this waits for the caller to go
			return
		}
		if value, err := decode[Input](f, frameValue); err != nil || !offer(queue, value) {
			return
		}
	}
}

// offer reports whether the queue had room, as it has unless the caller sends without credit.
func offer[T any](queue chan<- T, value T) bool {
	select {
	case queue <- value:
		return true
	default:
		return false
	}
}

// passInputs lets the caller send one more for each that the handler takes.
func passInputs[Input any](ctx context.Context, stream net.Conn, queue <-chan *Input, input chan<- *Input) {
	// A credit may have to wait behind output, and the inputs that have arrived do not wait with it.
	owed := make(chan struct{}, inputWindow)
	var crediting sync.WaitGroup
	defer crediting.Wait()
	defer close(owed)
	crediting.Go(func() {
		for range owed {
			_ = writeFrame(stream, frameCredit, nil)
		}
	})
	for {
		select {
		case value, more := <-queue:
			if !more {
				close(input)
				return
			}
			select {
			case input <- value:
				owed <- struct{}{}
			case <-ctx.Done():
				return
			}
		case <-ctx.Done():
			return
		}
	}
}
