package pin

import (
	"reflect"
	"testing"
	"time"

	"github.com/shoenig/test/must"
)

func TestFieldsAreNamedAsTheyAreStored(t *testing.T) {
	type Times struct{ At time.Time }
	type row struct {
		Times
		Renamed  string `codec:"Old,omitempty"`
		Tagged   bool   `json:"tagged"`
		Skipped  int    `codec:"-"`
		Sizes    map[string][]int64
		Children []*row
		_        int
	}
	must.Eq(t, []string{
		"row.At time", "row.Old string", "row.tagged bool",
		"row.Sizes{key} string", "row.Sizes{}[] int64", "row.Children[] recursive",
	}, Fields("row", reflect.TypeFor[row]()))
}
