package state

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/pannier-io/pannier/internal/pin"
	"github.com/pannier-io/pannier/structs"
)

func (*table[T]) rowType() reflect.Type { return reflect.TypeFor[T]() }

func TestStoredFormatOnlyGrows(t *testing.T) {
	lines := []string{fmt.Sprintf("table %02d is job versions", jobVersionTable)}
	for number, k := range kinds {
		root := fmt.Sprintf("command %02d", number)
		lines = append(lines, fmt.Sprintf("%s is %s, since format %d", root, k.typ.Name(), k.since))
		lines = append(lines, pin.Fields(root, k.typ)...)
	}
	for _, table := range tables() {
		root := fmt.Sprintf("table %02d", table.tableID())
		lines = append(lines, root+" is "+table.schema().Name)
		lines = append(lines, pin.Fields(root, table.(interface{ rowType() reflect.Type }).rowType())...)
	}
	for s := structs.ClaimWaiting; s <= structs.ClaimControllerDetached; s++ {
		lines = append(lines, fmt.Sprintf("claim state %d is %s", uint8(s), s))
	}
	pin.Check(t, "testdata/stored-fields.txt", lines)
}
