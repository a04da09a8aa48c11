package extents

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestOnlyBlocksThatAreNotSharedDiffer(t *testing.T) {
	copied := []extent{{logical: 0, physical: 100, length: 30}, {logical: 40, physical: 200, length: 10}, {logical: 70, physical: 9, length: 8, flags: extentEncoded}}
	original := []extent{
		{logical: 0, physical: 100, length: 10, flags: extentShared}, {logical: 10, physical: 500, length: 5}, {logical: 15, physical: 115, length: 15},
		{logical: 60, physical: 300, length: 10}, {logical: 70, physical: 9, length: 4, flags: extentEncoded},
	}
	must.Eq(t, []Span{{10, 15}, {40, 50}, {60, 78}}, differences(original, copied))
	must.SliceEmpty(t, differences(copied, copied))
}
