// Package pattern weighs the regular expressions that users send, before they are compiled.
//
// The memory that one takes, and its time for each byte of text, follow its size with every
// repeat written out. That can be a thousand times its length.
package pattern

import (
	"fmt"
	"regexp"
	"regexp/syntax"
)

// MaxSize is the size of the largest pattern that is compiled.
const MaxSize = 10_000

const (
	// A class counts once more for each rangesPerUnit ranges in it, so that \pL comes to about wideCost.
	rangesPerUnit, wideCost = 16, 40
	// foldedCost is for a wide class that ignores case, of which the parser visits every character.
	foldedCost = 1000
)

var (
	wideClass   = regexp.MustCompile(`\\[pP]|-(\\x\{|[^\x00-\x7f])`)
	ignoresCase = regexp.MustCompile(`\(\?[a-zA-Z-]*i`)
)

// ErrTooLarge refuses a pattern that is over MaxSize.
var ErrTooLarge = fmt.Errorf("the pattern is too large: the limit is %d characters, with each repeat such as {100} written out", MaxSize)

// Size returns a pattern's size, or why it must not be compiled. With an error, the size is that of the work done so far.
func Size(expression string) (int, error) {
	size := parseCost(expression)
	if size > MaxSize {
		return len(expression), ErrTooLarge
	}
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return size, err
	}
	if written := writtenOut(tree); written <= MaxSize {
		return max(size, written), nil
	}
	return size, ErrTooLarge
}

// parseCost goes by the text alone, as a short pattern can keep even the parser busy for seconds.
func parseCost(expression string) int {
	if len(expression) > MaxSize {
		return len(expression)
	}
	each := wideCost
	if ignoresCase.MatchString(expression) {
		each = foldedCost
	}
	return len(expression) + each*len(wideClass.FindAllStringIndex(expression, -1))
}

// writtenOut may recurse, since the parser refuses a deep tree.
func writtenOut(node *syntax.Regexp) int {
	size := 0
	for _, sub := range node.Sub {
		size += writtenOut(sub)
	}
	switch node.Op {
	case syntax.OpLiteral:
		return len(node.Rune)
	case syntax.OpCharClass:
		return 1 + len(node.Rune)/2/rangesPerUnit
	case syntax.OpRepeat:
		return size*max(node.Min, node.Max, 1) + max(node.Max-node.Min, 0)
	case syntax.OpConcat:
		return size
	}
	return size + max(len(node.Sub), 1)
}
