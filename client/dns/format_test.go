package dns

import (
	"reflect"
	"testing"

	"github.com/pannier-io/pannier/internal/pin"
)

func TestStoredFormatOnlyGrows(t *testing.T) {
	pin.Check(t, "testdata/stored-fields.txt", pin.Fields(string(savedTable), reflect.TypeFor[saved]()))
}
