package conf

import (
	"bytes"
	"io"
	"os"
	"regexp"
	"strings"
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

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// Neither version of HCL allows invisible spaces after a heredoc's opening marker.
	paddedHeredoc = regexp.MustCompile(`(?m)^([ \t]*[\w"-]+[ \t]*=[ \t]*<<-?\w+)[ \t]+$`)
	startOfJSON   = regexp.MustCompile(`^(\s|(#|//).*\n)*[{\[]`)
)

// Text returns a file's content as UTF-8 with no byte-order mark, and with
// every line, the last one too, ended by a line feed.
func Text(file string, src []byte) ([]byte, error) {
	if err := checkSize(file, src); err != nil {
		return nil, err
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), src)
	if err != nil {
		return nil, Pos{file, 1}.Errorf("%v; save the file as UTF-8", err)
	}
	text := []byte(strings.TrimSuffix(lineEnds.Replace(string(decoded)), "\n") + "\n")
	pos := Pos{File: file}
	for line := range bytes.Lines(text) {
		pos.Line++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, pos.Errorf("this line is not UTF-8 text; save the file as UTF-8")
		}
	}
	return paddedHeredoc.ReplaceAll(text, []byte("$1")), nil
}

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
