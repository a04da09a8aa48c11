package state

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func TestAClashIsFoundWithAnySharer(t *testing.T) {
	f := newFixture(t)
	f.do(register("default", "db"))
	f.place("ext4", "a", structs.MultiNodeMultiWriter, []string{"db"}, "1")
	f.place("xfs", "a", structs.MultiNodeMultiWriter, []string{"db"}, "2")
	event := f.place("ext4", "a", structs.MultiNodeMultiWriter, []string{"db"}, "3").Events[0]
	must.Eq(t, "ext4.group[0] (3) and xfs.group[0] (2) ask for different mount options", event.Event.Detail)
}
