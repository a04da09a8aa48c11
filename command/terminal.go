package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/pannier-io/pannier/api"
)

// terminalOf returns nil unless the reader or writer is a terminal.
func terminalOf(stream any) *os.File {
	if file, ok := stream.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

func makeRaw(terminal *os.File) (restore func(), err error) {
	before, err := term.MakeRaw(int(terminal.Fd()))
	if err != nil {
		return nil, fmt.Errorf("put the terminal into raw mode: %w", err)
	}
	return func() { _ = term.Restore(int(terminal.Fd()), before) }, nil // it fails only if the terminal has gone
}

// watchSize reports the terminal's size at once. follow reports each change, until its context ends.
func watchSize(terminal *os.File, report func(api.TerminalSize)) (follow func(context.Context)) {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGWINCH)
	measure := func() {
		if width, height, err := term.GetSize(int(terminal.Fd())); err == nil {
			report(api.TerminalSize{Height: uint16(height), Width: uint16(width)})
		}
	}
	measure()
	return func(ctx context.Context) {
		defer signal.Stop(changed)
		for {
			select {
			case <-changed:
				measure()
			case <-ctx.Done():
				return
			}
		}
	}
}

var errEscaped = errors.New("the connection was closed by its escape sequence")

// escapeReader fails with errEscaped at the character and a dot, at the start of a line. There the character twice stands for one.
type escapeReader struct {
	from io.Reader
	char byte
	// midLine is false after a line's end, and held is true while the character waits for the next key.
	midLine, held bool
}

// Read needs room for two bytes.
func (r *escapeReader) Read(p []byte) (int, error) {
	keys := make([]byte, len(p)-1)
	n, err := r.from.Read(keys)
	out := p[:0]
	for _, key := range keys[:n] {
		switch {
		case r.held && key == '.':
			return len(out), errEscaped
		case r.held && key != r.char:
			out = append(out, r.char)
		case !r.held && !r.midLine && key == r.char:
			r.held = true
			continue
		}
		out, r.held, r.midLine = append(out, key), false, key != '\r' && key != '\n'
	}
	return len(out), err
}
