package csi

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/pannier-io/pannier/structs"
)

const (
	// maxText bounds a plugin's words, which end up in the Raft log.
	maxText = 1024
	// shortValue is the length below which a value is hidden only where it stands
	// alone. The flag "ro" must not eat into the word "error".
	shortValue = 4
)

// hiddenIn returns the strings of a request that no error may repeat.
func hiddenIn(request any) []string {
	var hidden []string
	if r, ok := request.(interface{ GetSecrets() map[string]string }); ok {
		hidden = slices.Collect(maps.Values(r.GetSecrets()))
	}
	var capabilities []*spec.VolumeCapability
	switch r := request.(type) {
	case interface{ GetVolumeCapability() *spec.VolumeCapability }:
		capabilities = append(capabilities, r.GetVolumeCapability())
	case interface {
		GetVolumeCapabilities() []*spec.VolumeCapability
	}:
		capabilities = r.GetVolumeCapabilities()
	}
	for _, capability := range capabilities {
		hidden = append(hidden, partsOf(capability.GetMount().GetMountFlags())...)
	}
	return hidden
}

// partsOf returns the flags in each form that a plugin may quote them in.
func partsOf(flags []string) []string {
	parts := slices.Clone(flags)
	for _, flag := range flags {
		for option := range strings.SplitSeq(flag, ",") {
			_, value, _ := strings.Cut(option, "=")
			parts = append(parts, option, value)
		}
	}
	return parts
}

// scrub returns a plugin's text as one bounded, printable line, without the hidden strings.
func scrub(text string, hidden []string) string {
	var forms []string
	for _, value := range hidden {
		quoted := strconv.Quote(value)
		forms = append(forms, value, strings.TrimSpace(value), quoted[1:len(quoted)-1])
	}
	forms = slices.DeleteFunc(forms, func(form string) bool { return form == "" })
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })

	var out strings.Builder
	at := 0
	for at < len(text) && out.Len() < maxText {
		if i := slices.IndexFunc(forms, func(form string) bool { return standsAt(text, at, form) }); i >= 0 {
			out.WriteString(structs.Redacted)
			at += len(forms[i])
		} else {
			out.WriteByte(text[at])
			at++
		}
	}
	if at < len(text) {
		out.WriteString("…")
	}
	return strings.Map(printable, strings.ToValidUTF8(out.String(), ""))
}

func standsAt(text string, at int, value string) bool {
	if !strings.HasPrefix(text[at:], value) {
		return false
	}
	return len(value) >= shortValue || !inWord(text, at-1) && !inWord(text, at+len(value))
}

func inWord(text string, at int) bool {
	return at >= 0 && at < len(text) && (unicode.IsLetter(rune(text[at])) || unicode.IsDigit(rune(text[at])))
}

func printable(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}
