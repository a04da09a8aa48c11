package seal

import (
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// A sealed stream is a header, full chunks, and a last one that is shorter and
// may be empty. Each chunk's nonce includes its number, so none can be moved or dropped.
const chunkSize = 64 << 10

type chunker struct {
	key    *Key
	nonce  []byte
	number uint64
}

func (c *chunker) nextNonce() []byte {
	c.number++
	nonce := slices.Clone(c.nonce)
	subtle.XORBytes(nonce, nonce, binary.BigEndian.AppendUint64(nil, c.number))
	return nonce
}

// SealStream stores in w whatever write writes.
func (k *Key) SealStream(w io.Writer, write func(io.Writer) error) error {
	if k == nil {
		if _, err := w.Write([]byte{markPlain}); err != nil {
			return err
		}
		return write(w)
	}
	header, nonce := k.newHeader()
	if _, err := w.Write(header); err != nil {
		return err
	}
	sealer := &writer{chunker{key: k, nonce: nonce}, w, make([]byte, 0, chunkSize+k.aead.Overhead())}
	if err := write(sealer); err != nil {
		return err
	}
	return sealer.flush()
}

type writer struct {
	chunker
	to      io.Writer
	pending []byte
}

func (w *writer) Write(p []byte) (int, error) {
	for done := 0; done < len(p); {
		n := min(len(p)-done, chunkSize-len(w.pending))
		w.pending = append(w.pending, p[done:done+n]...)
		if done += n; len(w.pending) == chunkSize {
			if err := w.flush(); err != nil {
				return done, err
			}
		}
	}
	return len(p), nil
}

func (w *writer) flush() error {
	_, err := w.to.Write(w.key.aead.Seal(w.pending[:0], w.nextNonce(), w.pending, nil))
	w.pending = w.pending[:0]
	return err
}

// OpenStream undoes SealStream.
func (k *Key) OpenStream(r io.Reader) (io.Reader, error) {
	nonce, err := k.readHeader(r)
	if nonce == nil {
		return r, err
	}
	return &reader{chunker: chunker{key: k, nonce: nonce}, from: r, buffer: make([]byte, chunkSize+k.aead.Overhead())}, nil
}

type reader struct {
	chunker
	from           io.Reader
	buffer, unread []byte
	// err is returned once unread is used up.
	err error
}

func (r *reader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 && r.err == nil {
		r.unread, r.err = r.next()
	}
	if len(r.unread) == 0 {
		return 0, r.err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *reader) next() ([]byte, error) {
	n, err := io.ReadFull(r.from, r.buffer)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	plain, err := r.key.aead.Open(r.buffer[:0], r.nextNonce(), r.buffer[:n], nil)
	switch {
	case err != nil:
		return nil, errDamaged
	case len(plain) < chunkSize:
		return plain, io.EOF
	}
	return plain, nil
}
