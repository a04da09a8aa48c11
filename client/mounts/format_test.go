package mounts

import (
	"reflect"
	"slices"
	"testing"

	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/internal/pin"
	"github.com/pannier-io/pannier/structs"
)

func TestStoredFormatOnlyGrows(t *testing.T) {
	pin.Check(t, "testdata/stored-fields.txt", slices.Concat(
		pin.Fields(string(recordTable), reflect.TypeFor[policy.Record]()),
		pin.Fields(string(useTable), reflect.TypeFor[structs.DiskUse]()),
		pin.Fields(string(releasedTable), reflect.TypeFor[policy.Release]()),
	))
}
