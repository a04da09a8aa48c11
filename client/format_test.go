package client

import (
	"reflect"
	"slices"
	"testing"

	"github.com/pannier-io/pannier/internal/pin"
	"github.com/pannier-io/pannier/internal/wire"
)

func TestStoredFormatOnlyGrows(t *testing.T) {
	pin.Check(t, "testdata/stored-fields.txt", slices.Concat(
		pin.Fields(string(identityTable), reflect.TypeFor[wire.Identity]()),
		pin.Fields(string(clusterTable), reflect.TypeFor[knownCluster]()),
		pin.Fields(string(peerTable), reflect.TypeFor[peerRecord]()),
	))
}
