package command

import (
	"bytes"
	"io"
	"math"
	"slices"

	"github.com/pannier-io/pannier/api"
)

const (
	defaultTailLines = 10
	// tailBytesPerLine is a first guess. More is read if it holds too few lines.
	tailBytesPerLine = 256
)

// tail is the part of a log or a file that the flags ask for.
type tail struct {
	part api.ReadRange
	// lines, if above zero, takes the place of the part's offset.
	lines int64
}

type rangeReader func(api.ReadRange, io.Writer) error

func (f *flags) tail(followUsage string) *tail {
	var t tail
	f.BoolVar(&t.part.Follow, "f", false, followUsage)
	f.BoolVar(&t.part.FromEnd, "tail", false, "Read only the last 10 lines.")
	f.Int64Var(&t.lines, "n", 0, "Read only the last `N` lines.")
	f.Int64Var(&t.part.Offset, "c", 0, "Read only the last `N` bytes.")
	return &t
}

// check completes the tail, once the flags have been read.
func (t *tail) check(f *flags) error {
	switch {
	case t.lines < 0 || t.part.Offset < 0 || t.lines > 0 && t.part.Offset > 0:
		return usagef("give a positive number to -n or to -c, not to both")
	case f.given("n") || f.given("c"):
		t.part.FromEnd = true
	case t.part.FromEnd:
		t.lines = defaultTailLines
	}
	return nil
}

func (t *tail) copy(w io.Writer, read rangeReader) error {
	part := t.part
	if t.lines > 0 {
		text, err := t.lastLines(read)
		if err != nil {
			return err
		}
		if !part.Follow {
			_, err = w.Write(text)
			return err
		}
		part.Offset = int64(len(text))
	}
	return read(part, w)
}

func (t *tail) lastLines(read rangeReader) ([]byte, error) {
	for size := min(t.lines, math.MaxInt32) * tailBytesPerLine; ; size *= 8 {
		var text bytes.Buffer
		if err := read(api.ReadRange{Offset: size, FromEnd: true}, &text); err != nil {
			return nil, err
		}
		lines := slices.Collect(bytes.Lines(text.Bytes()))
		// The first line may be only the end of one.
		if spare := int64(len(lines)) - t.lines; spare > 0 || int64(text.Len()) < size {
			return bytes.Join(lines[max(spare, 0):], nil), nil
		}
	}
}
