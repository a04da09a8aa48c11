package transfer

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// A step is one of the three requests of a round, for one volume.
type step int

const (
	// stepChanges is answered by a frame for each change, and one that is Done.
	stepChanges step = iota + 1
	// stepFiles is answered by a frame that is Done, after which the connection is rsync's.
	stepFiles
	// stepCommit says that the receiver has all of the round. It is answered by a frame that is Done.
	stepCommit
)

type request struct {
	Volume int
	Step   step
	// Scan is the number that stepChanges was answered with.
	Scan int
	// Last is true if nothing writes to the volume any more.
	Last bool
	// Capabilities are those of the receiver's rsync.
	Capabilities string
}

// A frame has one of its first fields set.
type frame struct {
	Change *change
	// Data goes at Offset of the last Change's file. With Zeros, so many bytes there are a hole instead.
	Data    []byte
	Zeros   int64
	Failure *errs.Error
	Done    bool

	Offset int64
	// Scan numbers a list of changes. Unread is how much of the volume is left for rsync to read.
	Scan   int
	Unread int64
	// Digest answers the last commit.
	Digest string
}

// A change is a regular file whose copy may be out of date.
type change struct {
	Path string
	// Was is the name that it had in the last round, if that is another.
	Was      string
	Size     int64
	Modified time.Time
	// Patched is true if frames follow with all that differs from the copy, which has OldSize.
	Patched bool
	OldSize int64
}

// errLink marks a failure after which a round is worth repeating.
var errLink = errors.New("the link between the nodes has failed")

func linkError(cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: the connection was closed", errLink)
	}
	return fmt.Errorf("%w: %v", errLink, cause)
}

// A call is the receiver's end of one request.
type call struct {
	conn   net.Conn
	in     *gob.Decoder
	detach func() bool
}

func ask(ctx context.Context, socket string, r request) (*call, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, linkError(err)
	}
	c := &call{conn: conn, in: gob.NewDecoder(unbuffered{conn}), detach: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	refusal, err := ReadLine(conn)
	if err == nil && refusal != "" {
		err = errors.New(refusal)
	}
	if err == nil {
		err = gob.NewEncoder(conn).Encode(r)
	}
	if err != nil {
		c.close()
		return nil, linkError(err)
	}
	return c, nil
}

func (c *call) close() {
	c.detach()
	_ = c.conn.Close() // all that counts has been answered
}

func (c *call) next() (f frame, _ error) {
	if err := c.in.Decode(&f); err != nil {
		return f, linkError(err)
	}
	if f.Failure != nil {
		return f, f.Failure
	}
	return f, nil
}
