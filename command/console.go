package command

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

type colorMode int

const (
	colorAuto colorMode = iota
	colorNever
	colorAlways
)

// style is a terminal's code for a look.
type style string

const (
	plain  style = ""
	bold   style = "\x1b[1m"
	red    style = "\x1b[1;31m"
	yellow style = "\x1b[33m"
	reset        = "\x1b[0m"
)

// stream is an output that control characters cannot pass through.
type stream struct {
	raw   io.Writer
	color bool
	// columns is zero unless the output is a terminal.
	columns int
}

func newStream(w io.Writer, env Env, mode colorMode) stream {
	s := stream{raw: w}
	if file := terminalOf(w); file != nil && env.lookup("TERM") != "dumb" {
		if s.columns, _, _ = term.GetSize(int(file.Fd())); s.columns <= 0 {
			s.columns = lineWidth
		}
	}
	s.color = mode == colorAlways || mode == colorAuto && s.columns > 0 && env.lookup("NO_COLOR") == ""
	return s
}

// line prints one line: a line break in the text is spelt out too.
func (s stream) line(look style, text string) {
	text = escape(text)
	if s.color && look != plain {
		text = string(look) + text + reset
	}
	fmt.Fprintln(s.raw, text)
}

// text prints lines, and keeps their breaks and tabs.
func (s stream) text(look style, text string) {
	for line := range strings.Lines(text) {
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, cell := range cells {
			cells[i] = escape(cell)
		}
		if line = strings.Join(cells, "\t"); s.color && look != plain {
			line = string(look) + line + reset
		}
		fmt.Fprintln(s.raw, line)
	}
}

// escape spells out whatever could steer a terminal or reorder what it shows.
// The spelling is JSON's, so escaped JSON keeps its meaning.
func escape(text string) string {
	if !strings.ContainsFunc(text, isControl) && utf8.ValidString(text) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		switch {
		case r == '\n':
			b.WriteString(`\n`)
		case r == '\t':
			b.WriteString(`\t`)
		case isControl(r):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

func isControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// console is where a command prints.
type console struct{ out, err stream }

func newConsole(env Env, mode colorMode) console {
	return console{newStream(env.Stdout, env, mode), newStream(env.Stderr, env, mode)}
}

// say prints a line of the result.
func (c console) say(format string, args ...any) { c.out.line(plain, fmt.Sprintf(format, args...)) }

// heading starts a further part of the result.
func (c console) heading(format string, args ...any) {
	c.say("")
	c.out.line(bold, fmt.Sprintf(format, args...))
}

// note prints a line that is not part of the result.
func (c console) note(format string, args ...any) { c.err.line(plain, fmt.Sprintf(format, args...)) }

// warn prints a warning for each line of each text.
func (c console) warn(texts ...string) {
	for _, text := range texts {
		for line := range strings.Lines(strings.TrimSpace(text)) {
			if line = strings.TrimSpace(line); line != "" {
				c.err.line(yellow, "Warning: "+line)
			}
		}
	}
}

// fail indents an error's further lines, so that none can pass for other output.
func (c console) fail(err error) {
	c.err.text(red, "Error: "+strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "\n  "))
}
