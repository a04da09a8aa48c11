package structs

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w./:=@%+,-]+$`)

// ShellWord keeps a name one word, whatever it holds, in a command that someone may paste.
func ShellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
