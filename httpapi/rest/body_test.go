package rest

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestNestingIgnoresStrings(t *testing.T) {
	must.Eq(t, 2, nesting([]byte(`{"a": "[[[\"[[\\", "b": [1], "c": []}`)))
}
