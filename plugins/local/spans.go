//go:build linux

package local

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// A span is the bytes of a file from start up to end.
type span struct{ start, end int64 }

func (s span) size() int64 { return s.end - s.start }

// merged returns the same bytes in order, with no two spans that touch. It reuses its argument.
func merged(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	out := spans[:0]
	for _, s := range spans {
		if last := len(out) - 1; last >= 0 && s.start <= out[last].end {
			out[last].end = max(out[last].end, s.end)
		} else {
			out = append(out, s)
		}
	}
	return out
}

// sliced cuts the spans at each multiple of the unit, and drops what lies beyond the limit.
func sliced(spans []span, unit, limit int64) (out []span) {
	for _, s := range spans {
		for end := min(s.end, limit); s.start < end; {
			next := min(end, (s.start/unit+1)*unit)
			out, s.start = append(out, span{s.start, next}), next
		}
	}
	return out
}

// dataSpans returns the parts of a span that are not holes.
func dataSpans(file *os.File, within span) (spans []span, _ error) {
	for end := within.start; end < within.end; {
		start, err := unix.Seek(int(file.Fd()), end, unix.SEEK_DATA)
		if err == nil {
			end, err = unix.Seek(int(file.Fd()), start, unix.SEEK_HOLE)
		}
		switch {
		case errors.Is(err, unix.ENXIO): // only a hole is left
			return spans, nil
		case err != nil:
			return nil, os.NewSyscallError("seek", err)
		case start < within.end:
			spans = append(spans, span{start, min(end, within.end)})
		}
	}
	return spans, nil
}
