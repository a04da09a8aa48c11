package runner

import (
	"reflect"
	"slices"
	"testing"

	"github.com/pannier-io/pannier/internal/pin"
)

func TestStoredFormatOnlyGrows(t *testing.T) {
	pin.Check(t, "testdata/stored-fields.txt", slices.Concat(
		pin.Fields(string(allocTable), reflect.TypeFor[savedAlloc]()),
		pin.Fields(string(stateTable), reflect.TypeFor[allocState]()),
	))
}
