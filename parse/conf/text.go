package conf

import (
	"bytes"
	"io"
	"os"
	"regexp"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pannier-io/pannier/structs/errs"
)

// MaxSize is the most bytes that a file may have.
const MaxSize = 1 << 20

// ReadFile reads a file of at most MaxSize bytes.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, errs.Errorf(errs.Invalid, "%v", err)
	}
	defer f.Close()
	src, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return nil, errs.Errorf(errs.Invalid, "%v", err)
	}
	return src, checkSize(path, src)
}

func checkSize(file string, src []byte) error {
	if len(src) > MaxSize {
		return errs.Errorf(errs.Invalid, "%s: the file is larger than the limit of %d MiB", file, MaxSize>>20)
	}
	return nil
}

// Text returns a file's content as UTF-8 with no byte-order mark, and changes nothing else.
func Text(file string, src []byte) ([]byte, error) {
	if err := checkSize(file, src); err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), src)
	if err != nil {
		return nil, Pos{file, 1}.Errorf("%v; save the file as UTF-8", err)
	}
	pos := Pos{File: file}
	for line := range bytes.Lines(text) {
		pos.Line++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, pos.Errorf("this line is not UTF-8 text; save the file as UTF-8")
		}
	}
	return text, nil
}

// CheckLineEnds refuses a carriage return that stands alone. HCL does not take
// it for the end of a line, so a comment would swallow the keys after it.
func CheckLineEnds(file string, text []byte) error {
	pos := Pos{File: file}
	for line := range bytes.Lines(text) {
		pos.Line++
		if bytes.IndexByte(bytes.TrimSuffix(line, []byte("\r\n")), '\r') >= 0 {
			return pos.Errorf("a line ends in CR alone; save the file with LF or CRLF line ends")
		}
	}
	return nil
}

// Terminated returns text with a final newline, without which neither HCL scanner sees the end of a last heredoc.
func Terminated(text []byte) []byte {
	if bytes.HasSuffix(text, []byte("\n")) {
		return text
	}
	return append(slices.Clip(text), '\n')
}

// BadHeredocStart explains an opening marker that either version of HCL refuses.
const BadHeredocStart = "a heredoc starts with a marker such as <<EOT, and nothing may follow that on its line, not even a space"

var startOfJSON = regexp.MustCompile(`^(\s|(#|//).*\n)*[{\[]`)

// IsJSON tells JSON from HCL, which cannot start with a bracket.
func IsJSON(text []byte) bool { return startOfJSON.Match(text) }

// Parse reads a file in HCL1 or JSON into an Object.
func Parse(file string, src []byte) (*Value, error) {
	text, err := Text(file, src)
	if err != nil {
		return nil, err
	}
	if IsJSON(text) {
		return ParseJSON(file, text)
	}
	return parseHCL1(file, text)
}
