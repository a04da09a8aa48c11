package rpc

import (
	"bytes"
	"encoding/binary"
	"io"
	"sync"

	"github.com/hashicorp/go-msgpack/v2/codec"

	"github.com/pannier-io/pannier/structs/errs"
)

// maxMessageSize bounds each request, reply and streamed item, in bytes.
const maxMessageSize = 64 << 20

// maxMethodSize bounds the frame that an idle stream waits for, as that wait has no deadline.
const maxMethodSize = 256

// A call is a method frame and a value frame. Its answer is any number of value
// frames, then an end or an error frame; a Method's is one value or an error. The
// caller of a Duplex goes on with value frames and an end frame, and is sent a credit
// frame for each value that has been taken. A frame is its kind, a 32-bit length, and
// that much msgpack.
//
// A stream carries one call at a time. After a Method's value, the caller may make another on it.
type frameKind byte

const (
	frameMethod frameKind = iota + 1
	frameValue
	frameEnd
	frameError
	frameCredit
)

const (
	frameHeaderSize = 5
	// trustedSize is the most that is allocated on the sender's word alone.
	trustedSize = 64 << 10
	usualSize   = 1 << 10
)

var (
	msgpack = func() *codec.MsgpackHandle {
		h := &codec.MsgpackHandle{WriteExt: true}
		h.MaxInitLen, h.MaxDepth = 1024, 64
		h.Raw = true // a relay passes a request on as it came
		return h
	}()
	// Without the pools, here and in state, there are a tenth fewer registrations a second: see docs/performance.md.
	encoders = sync.Pool{New: func() any { return codec.NewEncoderBytes(new([]byte), msgpack) }}
	decoders = sync.Pool{New: func() any { return codec.NewDecoderBytes([]byte{}, msgpack) }}
)

type frame struct {
	kind frameKind
	body []byte
}

// Encode returns a value as it is sent, for a message that holds one of a type that only some of its readers know.
func Encode(value any) ([]byte, error) {
	body := make([]byte, 0, usualSize)
	encoder := encoders.Get().(*codec.Encoder)
	defer encoders.Put(encoder)
	encoder.ResetBytes(&body)
	if err := encoder.Encode(value); err != nil {
		return nil, errs.Errorf(errs.Internal, "encode a message: %v", err)
	}
	return body, nil
}

// appendFrame adds a frame that holds value to buffer.
func appendFrame(buffer []byte, kind frameKind, value any) ([]byte, error) {
	body, err := Encode(value)
	if err != nil {
		return nil, err
	}
	if len(body) > maxMessageSize {
		return nil, tooLarge(int64(len(body)), maxMessageSize)
	}
	buffer = binary.BigEndian.AppendUint32(append(buffer, byte(kind)), uint32(len(body)))
	return append(buffer, body...), nil
}

func writeFrame(w io.Writer, kind frameKind, value any) error {
	buffer, err := appendFrame(nil, kind, value)
	if err == nil {
		_, err = w.Write(buffer)
	}
	return err
}

func (f frame) writeTo(w io.Writer) error {
	header := binary.BigEndian.AppendUint32([]byte{byte(f.kind)}, uint32(len(f.body)))
	_, err := w.Write(append(header, f.body...))
	return err
}

func readFrame(r io.Reader, limit int64) (frame, error) {
	var header [frameHeaderSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return frame{}, err
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	if size > limit {
		return frame{}, tooLarge(size, limit)
	}
	body := make([]byte, min(size, trustedSize))
	if _, err := io.ReadFull(r, body); err != nil {
		return frame{}, err
	}
	if size > trustedSize {
		rest := bytes.NewBuffer(body)
		if _, err := io.CopyN(rest, r, size-trustedSize); err != nil {
			return frame{}, err
		}
		body = rest.Bytes()
	}
	return frame{frameKind(header[0]), body}, nil
}

// readValue reads one frame, which must be of the kind.
func readValue[T any](r io.Reader, kind frameKind) (*T, error) {
	f, err := readFrame(r, maxMessageSize)
	if err != nil {
		return nil, err
	}
	return decode[T](f, kind)
}

func decode[T any](f frame, kind frameKind) (*T, error) {
	if f.kind != kind || len(f.body) == 0 {
		return nil, errs.Errorf(errs.Invalid, "malformed message: unexpected frame of kind %d", f.kind)
	}
	return Decode[T](f.body)
}

// Decode is the reverse of Encode.
func Decode[T any](body []byte) (*T, error) {
	decoder := decoders.Get().(*codec.Decoder)
	defer decoders.Put(decoder)
	decoder.ResetBytes(body)
	value := new(T)
	if err := decoder.Decode(value); err != nil {
		return nil, errs.Errorf(errs.Invalid, "malformed message: %.200v", err)
	}
	return value, nil
}

func tooLarge(size, limit int64) error {
	return errs.Errorf(errs.Invalid, "a message of %d bytes is over the limit of %d", size, limit)
}
