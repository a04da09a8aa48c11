package conf

import (
	"math"
	"testing"

	"github.com/shoenig/test/must"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"": 0, "1024": 1024, "1,024": 1024, "10G": 10e9, "10 gb": 10e9, "10\u00a0GiB": 10 << 30,
		"1.5Ti": 3 << 39, ".5KiB": 512, "010M": 10e6, "9223372036854775807": math.MaxInt64,
	} {
		size, err := ParseSize(text)
		must.NoError(t, err)
		must.Eq(t, want, size, must.Sprint(text))
	}
	for text, want := range map[string]string{
		"-1": "not a size", "10X": "not a size", "GiB": "not a size", "1,5G": "not a size", "1.2.3": "not a size",
		"8EiB": "too large", "9223372036854775808": "too large", "99999ZB": "too large",
	} {
		_, err := ParseSize(text)
		must.ErrorContains(t, err, want, must.Sprint(text))
	}
}

func TestAWordInAnotherScriptIsNoMisspelling(t *testing.T) {
	_, err := OneOf("ｒｅａｄ", "deny", "read")
	must.ErrorContains(t, err, "use one of deny, read")
}
