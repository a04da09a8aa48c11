package jobspec

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"

	"github.com/pannier-io/pannier/structs/pattern"
)

const (
	// compileCost is for each unit of a pattern's size.
	compileCost = 128
	// groupsPerStep is how many groups double the cost of a match, as each attempt carries them all.
	groupsPerStep = 8
)

// regexCost is that of compiling the pattern and finding its first match, or all of them.
func regexCost(expression, text cty.Value, all bool) float64 {
	size, err := pattern.Size(textOf(expression))
	cost := float64(size * compileCost)
	if errors.Is(err, pattern.ErrTooLarge) {
		return totalBudget
	}
	tree, err := syntax.Parse(textOf(expression), syntax.Perl)
	if err != nil {
		return cost // the function says what is wrong
	}
	perByte, read := max(size, 1)*(1+tree.MaxCap()/groupsPerStep), len(textOf(text))
	if limit := totalBudget / perByte; all && read <= limit {
		read = max(read, bytesRead(tree, textOf(text), limit))
	}
	return cost + float64(perByte)*float64(read)
}

// bytesRead returns how much text the searches for all matches read, and stops once that is over
// the limit. Each search may read to the end before it settles for a short match, as with "a*b|a".
func bytesRead(tree *syntax.Regexp, text string, limit int) (read int) {
	// A search that starts one character early lets "^" and "\b" see what the real one sees.
	later, err := regexp.Compile(`(?s:.)(?:` + tree.String() + `)`)
	if err != nil {
		return limit + 1
	}
	first, err := regexp.Compile(tree.String())
	if err != nil {
		return limit + 1
	}
	for search, from := first, 0; read <= limit; search = later {
		rest := strings.NewReader(text[from:])
		match := search.FindReaderIndex(rest)
		read += len(text) - from - rest.Len()
		if match == nil || from+match[1] == len(text) {
			break
		}
		_, width := utf8.DecodeLastRuneInString(text[from : from+match[1]])
		if match[1] == width && search == later {
			width = 0 // an empty match: the next search begins one character on
		}
		from += match[1] - width
	}
	return read
}
