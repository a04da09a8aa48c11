package command

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/shoenig/test/must"
)

// FuzzTyped takes any text as a command line, and as keys at a terminal.
func FuzzTyped(f *testing.F) {
	f.Add("a -on -for 1.5d --set=k=v b -- -c", uint8(0))
	f.Add("-for=90s a ~~\r~x\n~.", uint8(1))
	f.Fuzz(func(t *testing.T, text string, commandAt uint8) {
		set, line := newFlags(), strings.Split(text, " ")
		set.commandAt = int(commandAt)
		set.Bool("on", false, "")
		set.pairs("set", "")
		span := set.span("for", "")
		if args, err := set.parse(line); err == nil {
			must.SliceContainsSubset(t, line, args)
			must.NonNegative(t, *span)
		}

		// It makes no difference how the keys are split between reads.
		whole, wholeErr := readKeys(strings.NewReader(text))
		single, singleErr := readKeys(iotest.OneByteReader(strings.NewReader(text)))
		must.Eq(t, whole, single)
		must.Eq(t, errors.Is(wholeErr, errEscaped), errors.Is(singleErr, errEscaped))
	})
}

func readKeys(from io.Reader) (keys string, err error) {
	r, buffer := &escapeReader{from: from, char: '~'}, make([]byte, 8)
	for err == nil {
		var n int
		n, err = r.Read(buffer)
		keys += string(buffer[:n])
	}
	return keys, err
}
