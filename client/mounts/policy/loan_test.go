package policy

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func TestALentMountIsUndoneOnlyOnceItIsReturned(t *testing.T) {
	m := &Manager{entries: map[structs.AllocID][]*entry{}, holds: map[structs.AllocID]*Hold{}, lent: map[structs.AllocID]int{}}
	e := m.addLocked(structs.ClaimKey{Alloc: "writer"})
	e.record = &Record{}
	hold, first, second := m.Hold("writer", nil, nil), m.Borrow("writer"), m.Borrow("writer")
	must.False(t, first.recalledLocked())
	hold.Release()
	must.True(t, first.recalledLocked())
	first.Return()
	first.Return()
	next, _ := m.nextLocked(e)
	must.Eq(t, idle, next)
	second.Return()
	next, _ = m.nextLocked(e)
	must.Eq(t, unmount, next)
}
