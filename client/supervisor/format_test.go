package supervisor

import (
	"reflect"
	"slices"
	"testing"

	"github.com/pannier-io/pannier/internal/pin"
)

func TestStoredFormatOnlyGrows(t *testing.T) {
	pin.Check(t, "testdata/stored-fields.txt", slices.Concat(
		pin.Fields("request", reflect.TypeFor[Request]()),
		pin.Fields("update", reflect.TypeFor[ExecUpdate]()),
		pin.Fields("reply", reflect.TypeFor[Reply]()),
		pin.Fields(ExitFile, reflect.TypeFor[Exit]()),
	))
}
