//go:build linux

package local

import (
	"reflect"
	"slices"
	"testing"

	"github.com/pannier-io/pannier/internal/pin"
)

func TestStoredFormatOnlyGrows(t *testing.T) {
	pin.Check(t, "testdata/stored-fields.txt", slices.Concat(
		pin.Fields("volume", reflect.TypeFor[envelope[volume]]()),
		pin.Fields("snapshot", reflect.TypeFor[envelope[snapshot]]()),
		pin.Fields("folder", reflect.TypeFor[envelope[folderRecord]]()),
		pin.Fields("copy", reflect.TypeFor[envelope[copyRequest]]()),
		pin.Fields("node", reflect.TypeFor[envelope[node]]()),
	))
}
