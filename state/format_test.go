package state

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/pin"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

type testedTable interface {
	anyTable
	rowType() reflect.Type
	firstFormat() int
	tableName() string
}

func (*table[T]) rowType() reflect.Type { return reflect.TypeFor[T]() }
func (t *table[T]) firstFormat() int    { return t.since }
func (t *table[T]) tableName() string   { return t.name }

// storedLines describes all that the format stores.
func storedLines(format int) []string {
	lines := []string{fmt.Sprintf("table %02d is job versions", jobVersionTable)}
	for number, k := range kinds {
		if root := fmt.Sprintf("command %02d", number); int(k.since) <= format {
			lines = append(lines, fmt.Sprintf("%s is %s, since format %d", root, k.typ.Name(), k.since))
			lines = append(lines, pin.FieldsIn(format, root, k.typ)...)
		}
	}
	for _, table := range tables() {
		if root, table := fmt.Sprintf("table %02d", table.tableID()), table.(testedTable); table.firstFormat() <= format {
			lines = append(lines, root+" is "+table.tableName())
			lines = append(lines, pin.FieldsIn(format, root, table.rowType())...)
		}
	}
	for s := structs.ClaimWaiting; s <= structs.ClaimControllerDetached; s++ {
		lines = append(lines, fmt.Sprintf("claim state %d is %s", uint8(s), s))
	}
	return lines
}

func TestStoredFormatOnlyGrows(t *testing.T) {
	older := storedLines(1)
	pin.CheckExactly(t, "testdata/stored-fields.txt", older, false)
	for format := 2; format <= Format; format++ {
		all := storedLines(format)
		added := slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(older, line) })
		pin.CheckExactly(t, fmt.Sprintf("testdata/stored-fields-%d.txt", format), added, format == Format)
		older = all
	}
}

func TestEntryIsInTheClustersFormat(t *testing.T) {
	registration := &RegisterNode{Node: "a", Machine: structs.Machine{Run: "1"}, Info: structs.NodeInfo{Name: "a", Features: []structs.Feature{"new"}}}
	for format, want := range map[int]*RegisterNode{1: {Node: "a", Info: structs.NodeInfo{Name: "a"}}, 2: registration} {
		entry, err := Encode(format, time.Unix(1, 0), registration)
		must.NoError(t, err)
		must.Eq(t, []byte{byte(format), 10}, entry[:2])
		must.Eq(t, format > 1, bytes.Contains(entry, []byte("Features")))
		_, decoded, err := Decode(entry)
		must.NoError(t, err)
		must.Eq[Command](t, want, decoded)

		entry[0] = Format + 1
		_, _, err = Decode(entry)
		must.ErrorContains(t, err, "run a newer version")
	}
	must.Eq(t, "1", registration.Machine.Run)
}

func TestOlderClusterRefusesWhatItsFormatLacks(t *testing.T) {
	f := newFormat1Fixture(t)
	for _, cmd := range []Command{&ConfirmVolume{}, &StartEpoch{BackupIndex: 1}} {
		f.refused(cmd, errs.Conflict, "until every server is upgraded")
	}
}

func TestSnapshotIsInTheClustersFormat(t *testing.T) {
	f := newFormat1Fixture(t)
	f.do(&RegisterNode{Node: "a", Machine: structs.Machine{Run: "1"}})
	must.Eq(t, 1, f.bytes()[0])
	must.False(t, bytes.Contains(f.bytes(), []byte("Machine")))
	f.do(&RaiseFormat{Format: 2, ClusterID: "first"})
	f.do(&RaiseFormat{Format: 1, ClusterID: "second"})
	must.Eq(t, 2, f.bytes()[0])
	must.Eq(t, "first", f.snap().ClusterID())
}

func TestRowThatTheFormatCannotHoldStopsTheStore(t *testing.T) {
	for _, write := range []writing{
		func(tx *txn) { nodes.put(tx, &structs.Node{ID: "z", DisplacedRun: "1"}) },
		func(tx *txn) { formerDisks.put(tx, &structs.FormerDisk{}) },
	} {
		_, err := newFormat1Fixture(t).store.ApplyAll([]Entry{{Index: 9, Command: write}})
		must.ErrorContains(t, err, "does not fit format 1")
	}
}

type writing func(*txn)

func (w writing) apply(tx *txn) error { w(tx); return nil }

func TestEntryThatPanicsIsNeverSkipped(t *testing.T) {
	entries := func() []Entry {
		return []Entry{
			{Index: 8, Command: writing(func(*txn) { panic("a bug") })},
			{Index: 9, Command: &PutNamespace{Namespace: structs.Namespace{Name: "later"}}},
		}
	}
	f := newFixture(t)
	before := f.bytes()
	_, err := f.store.ApplyAll(entries())
	must.ErrorContains(t, err, "log entry 8")
	must.Eq(t, before, f.bytes())

	// A log of format 1 may hold one that every server skipped.
	f = newFormat1Fixture(t)
	_, err = f.store.ApplyAll(entries())
	must.NoError(t, err)
	must.NotNil(t, f.snap().Namespace("later"))
}
