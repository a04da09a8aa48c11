package supervisor

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"sync"
)

const ctrlD = "\x04"

// input is what the agent sends for a command that runs.
type input struct {
	pipe *os.File
	// whole is closed once the agent has said that the pipe holds all the input. The pipe's end
	// does not say so, as it also comes when the caller is cut off or the agent dies.
	whole chan struct{}
	sizes chan TerminalSize
}

func newInput(pipe *os.File) *input {
	return &input{pipe: pipe, whole: make(chan struct{}), sizes: make(chan TerminalSize, 1)}
}

// readUpdates returns when the agent hangs up. It keeps only the latest size, so that it is always free to notice that.
func (in *input) readUpdates(decoder *json.Decoder) {
	end := sync.OnceFunc(func() { close(in.whole) })
	for {
		var update ExecUpdate
		if decoder.Decode(&update) != nil {
			return
		}
		if update.EndOfInput {
			end()
		}
		if update.Size != nil {
			select {
			case <-in.sizes:
			default:
			}
			in.sizes <- *update.Size
		}
	}
}

// Feed passes on the command's input and, if it has a terminal, its sizes. It ends the input, with closeInput or as
// Ctrl-D, only if the caller did. So a command that is cut off waits for more until it is killed, and cannot take a part
// for the whole. After that, close stdin and call stop, which waits for any Write.
func (e Exec) Feed(stdin io.Writer, closeInput func() error, resize func(context.Context, TerminalSize)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var feeding sync.WaitGroup
	feeding.Go(func() {
		if _, err := io.Copy(stdin, e.input.pipe); err != nil {
			return // a command need not read it all
		}
		select {
		case <-ctx.Done():
		case <-e.input.whole:
			// The command may have ended.
			if e.TTY {
				_, _ = io.WriteString(stdin, ctrlD)
			} else {
				_ = closeInput()
			}
		}
	})
	feeding.Go(func() {
		for e.TTY {
			select {
			case <-ctx.Done():
				return
			case size := <-e.input.sizes:
				resize(ctx, size)
			}
		}
	})
	return func() {
		cancel()
		_ = e.input.pipe.Close()
		feeding.Wait()
	}
}
