package command

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

const (
	lineWidth     = 80
	shortIDLength = 8
	day           = 24 * time.Hour
)

// shortID is the start of a UUID, which commands accept in its place.
func shortID(id string) string { return id[:min(shortIDLength, len(id))] }

// named joins the start of an ID and a name, either of which may be missing.
func named(name, id string) string {
	if name == "" || id == "" {
		return name + shortID(id)
	}
	return fmt.Sprintf("%s (%s)", shortID(id), name)
}

// idFormat returns how UUIDs are shown.
func idFormat(verbose bool) func(string) string {
	if verbose {
		return func(id string) string { return id }
	}
	return shortID
}

func str[T any](value T) string { return fmt.Sprint(value) }

// deref returns the zero value for nil.
func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func formatSize(bytes int64) string {
	if bytes <= 0 {
		return ""
	}
	return humanize.IBytes(uint64(bytes))
}

func formatTime(t time.Time) string {
	if t.Unix() <= 0 {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

// clock gives the time of day, and the date too if that is not plain.
func clock(t, now time.Time) string {
	if now.Sub(t).Abs() > day/2 {
		return t.Local().Format("Jan 02 15:04:05")
	}
	return t.Local().Format(time.TimeOnly)
}

// formatSpan keeps a duration's two largest units.
func formatSpan(d time.Duration) string {
	two := func(large time.Duration, largeUnit string, small time.Duration, smallUnit string) string {
		if d%large < small {
			return fmt.Sprint(int64(d/large), largeUnit)
		}
		return fmt.Sprintf("%d%s%d%s", d/large, largeUnit, d%large/small, smallUnit)
	}
	switch {
	case d >= day:
		return two(day, "d", time.Hour, "h")
	case d >= time.Hour:
		return two(time.Hour, "h", time.Minute, "m")
	case d >= time.Minute:
		return two(time.Minute, "m", time.Second, "s")
	case d >= time.Second:
		return d.Truncate(time.Second).String()
	}
	return max(d, 0).Truncate(time.Millisecond).String()
}

func ago(t time.Time) string {
	if t.Unix() <= 0 {
		return ""
	}
	return formatSpan(time.Since(t).Truncate(time.Second)) + " ago"
}

func formatPairs(values map[string]string) string {
	var words []string
	for key, value := range sorted(values) {
		words = append(words, key+"="+value)
	}
	return strings.Join(words, ", ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// sorted walks a map in the order of its keys.
func sorted[K cmp.Ordered, V any](m map[K]V) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
}

// wrap fills each paragraph to the width of a terminal.
func wrap(text, indent string) string {
	var paragraphs []string
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		paragraphs = append(paragraphs, indent+strings.Join(fill(paragraph, lineWidth-len(indent)), "\n"+indent))
	}
	return strings.Join(paragraphs, "\n\n")
}

func fill(text string, width int) (lines []string) {
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func formatSource(from *api.SecretSource) string {
	text := (*structs.SecretSource)(from).String()
	if failure := deref(from).Failure; failure != "" {
		text += " (as last read: " + failure + ")"
	}
	return text
}
