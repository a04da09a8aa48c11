// Package shell quotes words for the commands that messages suggest.
package shell

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w./:=@%+,-]+$`)

// Quote keeps a name one word, whatever it holds, in a command that someone may paste.
func Quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
