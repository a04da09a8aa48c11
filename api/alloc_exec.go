package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// MaxExecMessageSize bounds each message on an exec websocket, in bytes.
const MaxExecMessageSize = 1 << 20

// ExecInput is a message to a command. An empty one only shows that the caller lives.
type ExecInput struct {
	Stdin   *ExecData     `json:"stdin,omitempty"`
	TTYSize *TerminalSize `json:"tty_size,omitempty"`
}

// ExecOutput is a message from a command. An empty one only shows that the stream lives.
type ExecOutput struct {
	Stdout *ExecData   `json:"stdout,omitempty"`
	Stderr *ExecData   `json:"stderr,omitempty"`
	Exited bool        `json:"exited,omitempty"`
	Result *ExecResult `json:"result,omitempty"`
	// Error is the whole of a failure, of which the websocket's close frame has room only for the start.
	Error string `json:"error,omitempty"`
}

// ExecData is a piece of one of a command's streams, or its end.
type ExecData struct {
	Data  []byte `json:"data,omitempty"`
	Close bool   `json:"close,omitempty"`
}

// ExecResult says how a command ended.
type ExecResult struct {
	ExitCode int `json:"exit_code"`
}

// TerminalSize counts characters.
type TerminalSize struct {
	Height uint16 `json:"height,omitempty"`
	Width  uint16 `json:"width,omitempty"`
}

// Exec is a command to run in a task.
type Exec struct {
	Task    string
	Command []string
	// TTY gives the command a terminal, whose output all goes to Stdout.
	TTY bool
	// Input is sent as it comes. It may be nil.
	Input          <-chan ExecInput
	Stdout, Stderr io.Writer
}

// Exec runs a command in one of an allocation's tasks, and returns its exit code. Ending the context kills it.
func (c *Client) Exec(ctx context.Context, allocID string, e Exec) (exitCode int, err error) {
	conn, err := c.dialExec(ctx, allocID, e)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel()
	defer func() { _ = conn.CloseNow() }()
	sender.Go(func() {
		for {
			select {
			case input, more := <-e.Input:
				if !more || wsjson.Write(ctx, conn, input) != nil {
					return // a broken connection is the reader's to report
				}
			case <-ctx.Done():
				return
			}
		}
	})
	for err == nil {
		var output ExecOutput
		switch err = wsjson.Read(ctx, conn, &output); {
		case err != nil:
			err = cmp.Or(context.Cause(ctx), fmt.Errorf("the connection to %s broke before the command ended: %w", c.Address(), err))
		case output.Error != "":
			err = errors.New(output.Error)
		case output.Stdout != nil:
			_, err = e.Stdout.Write(output.Stdout.Data)
		case output.Stderr != nil:
			_, err = e.Stderr.Write(output.Stderr.Data)
		case output.Exited && output.Result != nil:
			return output.Result.ExitCode, nil
		}
	}
	return 0, err
}

func (c *Client) dialExec(ctx context.Context, allocID string, e Exec) (*websocket.Conn, error) {
	command, err := json.Marshal(e.Command)
	if err != nil {
		return nil, err
	}
	req, err := c.build(ctx, request{
		method: http.MethodGet, path: path("client", "allocation", allocID, "exec"),
		params: params("task", e.Task, "command", string(command), "tty", strconv.FormatBool(e.TTY)),
	})
	if err != nil {
		return nil, err
	}
	conn, resp, err := websocket.Dial(ctx, req.URL.String(), &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: req.Header})
	if err != nil {
		return nil, c.failure(resp, err)
	}
	conn.SetReadLimit(MaxExecMessageSize)
	return conn, nil
}
