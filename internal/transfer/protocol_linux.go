package transfer

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// A step is one of the requests of a round, for one volume.
type step int

const (
	// stepChanges is answered by a frame for each change, and one that is Done.
	stepChanges step = iota + 1
	// stepBlocks is followed by any number of segments. Each is answered by the blocks that differ, and a frame that is Done.
	stepBlocks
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
	// Data goes at Offset of the file of the last Change, or of the segment. With Zeros, so many bytes there are a hole instead.
	Data    []byte
	Zeros   int64
	Failure *errs.Error
	Done    bool

	Offset int64
	// Scan numbers a list of changes. Unread is the size of those that are not Patched, or of the device.
	Scan   int
	Unread int64
	// Snapshot is true if later changes are likely to be Patched, and Sparse if any file has holes.
	Snapshot, Sparse bool
	// Digest answers the last commit.
	Digest string
}

type changeKind uint8

const (
	// changeFile is a regular file whose copy may be out of date.
	changeFile changeKind = iota
	changeGone
	// changeFolder is a folder whose name may have been something else's.
	changeFolder
	// changeLink is a further name of the file at Was.
	changeLink
)

// A change is what the receiver has to do about one name.
type change struct {
	Path string
	Kind changeKind
	// Was is the name that a file had in the last round, if that is another.
	Was      string
	Size     int64
	Modified time.Time
	// Patched is true if frames follow with all that differs from the copy, which has OldSize.
	Patched bool
	OldSize int64
}

// A segment is a part of a file or device, with the sum of each block that the receiver has there.
type segment struct {
	Path                      string
	Offset, Length, BlockSize int64
	Sums                      []uint64
}

// errLink marks a failure after which a round is worth repeating.
var errLink = errors.New("the link between the nodes has failed")

func linkError(cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: the connection was closed", errLink)
	}
	return fmt.Errorf("%w: %s", errLink, cause.Error()) // the cause's class is not to count
}

// A frameWriter holds small frames back until one is Done.
type frameWriter struct {
	buffer  *bufio.Writer
	encoder *gob.Encoder
}

func newFrameWriter(to io.Writer) frameWriter {
	buffer := bufio.NewWriterSize(to, chunkSize)
	return frameWriter{buffer, gob.NewEncoder(buffer)}
}

func (w frameWriter) send(f frame) error {
	if err := w.encoder.Encode(&f); err != nil || !f.Done {
		return err
	}
	return w.buffer.Flush()
}

// A call is the receiver's end of one request.
type call struct {
	conn   net.Conn
	in     *gob.Decoder
	out    *gob.Encoder
	detach func() bool
}

func ask(ctx context.Context, socket string, r request) (*call, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, linkError(err)
	}
	c := &call{conn: conn, out: gob.NewEncoder(conn), detach: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	if c.in = gob.NewDecoder(bufio.NewReaderSize(conn, chunkSize)); r.Step == stepFiles {
		c.in = gob.NewDecoder(unbuffered{conn})
	}
	refusal, err := ReadLine(conn)
	if err == nil && refusal != "" {
		err = errors.New(refusal)
	}
	if err == nil {
		err = c.out.Encode(r)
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
