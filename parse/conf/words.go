package conf

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hbollon/go-edlib"

	"github.com/pannier-io/pannier/structs/errs"
)

// longestWord bounds the text that is compared with known words or read as a size.
const longestWord = 80

// closest returns the choice of which the word is most likely a misspelling, or "".
// Two letters that are swapped count as one slip.
func closest(word string, choices []string) string {
	if len(word) > longestWord {
		return ""
	}
	word = fold(word)
	best, bestDistance := "", min(utf8.RuneCountInString(word)/3+1, 4)+1
	for _, choice := range slices.Sorted(slices.Values(choices)) {
		if len(choice) > 2*longestWord {
			continue
		}
		if d := edlib.OSADamerauLevenshteinDistance(word, fold(choice)); d < bestDistance {
			best, bestDistance = choice, d
		}
	}
	return best
}

// DidYouMean returns the end of a sentence that suggests the closest choice, or "".
func DidYouMean(word string, choices []string) string {
	if best := closest(word, choices); best != "" {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	return ""
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

func fold(word string) string { return separators.Replace(strings.ToLower(word)) }

// OneOf returns the choice that the word spells, in any letter case.
func OneOf(word string, choices ...string) (string, error) {
	for _, choice := range choices {
		if strings.EqualFold(strings.TrimSpace(word), choice) {
			return choice, nil
		}
	}
	if hint := DidYouMean(word, choices); hint != "" {
		return "", fmt.Errorf("unknown value %s%s", errs.Quote(word), hint)
	}
	return "", fmt.Errorf("unknown value %s; use one of %s", errs.Quote(word), strings.Join(choices, ", "))
}
