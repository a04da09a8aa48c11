package command

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"github.com/pannier-io/pannier/api"
)

const stdinChunk = 32 << 10

var allocExec = &spec{
	name:        "alloc exec",
	aliases:     []string{"exec"},
	args:        "ALLOC COMMAND...",
	runsCommand: true,
	summary:     "Run a command in a running task",
	about: "The command has the task's user, environment, files and volumes, and its exit status becomes this one's. " +
		"It is killed if the connection ends. Options go before COMMAND.",
	examples: []string{"alloc exec 9d3e71b5 /bin/sh", "alloc exec -job -task postgres db pg_dump app"},
	setup: func(f *flags) action {
		choice := f.allocChoice()
		given := f.String("task", "", "Run it in the task `NAME`, which may be left out if the group has one main task.")
		stdin := f.Bool("i", true, "Pass standard input on; -i=false gives the command none.")
		tty := f.Bool("t", false, "Give the command a terminal. The default is to do so if input and output are one; -t=false never does.")
		escape := f.String("e", "~", "At the start of a line on a terminal, `CHAR` and a dot close the connection; none turns that off.")
		return func(c *call, args []string) error {
			if len(*escape) != 1 && *escape != "none" {
				return usagef("-e takes one character of ASCII, or none")
			}
			c, alloc, err := choice.find(c, args[0])
			if err != nil {
				return err
			}
			s := execSession{exec: api.Exec{Command: args[1:], TTY: *tty, Stdout: c.env.Stdout, Stderr: c.env.Stderr}}
			if s.exec.Task, err = pickTask(alloc, *given); err != nil {
				return err
			}
			if *stdin {
				s.stdin = c.env.Stdin
			}
			if !f.given("t") {
				s.exec.TTY = terminalOf(s.stdin) != nil && terminalOf(c.env.Stdout) != nil
			}
			if s.exec.TTY {
				s.keyboard = terminalOf(s.stdin)
			}
			if s.keyboard != nil && *escape != "none" {
				s.stdin = &escapeReader{from: s.stdin, char: (*escape)[0]}
			}
			return s.run(c, alloc.ID)
		}
	},
}

type execSession struct {
	exec api.Exec
	// stdin is nil if the command gets none.
	stdin io.Reader
	// keyboard is the terminal whose keys go to the command as they are pressed, or nil.
	keyboard *os.File
}

func (s execSession) run(c *call, allocID string) error {
	// A signal must not leave the terminal raw.
	ctx, stop := signal.NotifyContext(c.ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	var resizing sync.WaitGroup
	defer resizing.Wait()
	defer cancel(nil)

	input := make(chan api.ExecInput, 1)
	send := func(message api.ExecInput) {
		select {
		case input <- message:
		case <-ctx.Done():
		}
	}
	if s.keyboard != nil {
		restore, err := makeRaw(s.keyboard)
		if err != nil {
			return err
		}
		defer restore()
	}
	if screen := cmp.Or(s.keyboard, terminalOf(c.env.Stdout)); s.exec.TTY && screen != nil {
		follow := watchSize(screen, func(size api.TerminalSize) { send(api.ExecInput{TTYSize: &size}) })
		resizing.Go(func() { follow(ctx) })
	}
	// Nothing interrupts a read of standard input, so this one goroutine is left to end with the process.
	go func() {
		if err := sendStdin(ctx, s.stdin, send); err != nil {
			cancel(err)
		}
	}()

	s.exec.Input = input
	code, err := c.api.Exec(ctx, allocID, s.exec)
	if err == nil && code != 0 {
		return exitStatus(code)
	}
	return err
}

func sendStdin(ctx context.Context, stdin io.Reader, send func(api.ExecInput)) (err error) {
	for buffer := make([]byte, stdinChunk); stdin != nil && err == nil && ctx.Err() == nil; {
		var n int
		if n, err = stdin.Read(buffer); n > 0 {
			send(api.ExecInput{Stdin: &api.ExecData{Data: slices.Clone(buffer[:n])}})
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if ctx.Err() == nil { // or else only a part may have been sent
		send(api.ExecInput{Stdin: &api.ExecData{Close: true}})
	}
	return nil
}
