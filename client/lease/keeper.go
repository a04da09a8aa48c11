package lease

import (
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/structs"
)

// Keeper holds the leases of a node's allocations. It is safe for concurrent use.
type Keeper struct {
	contact *Contact

	mu     sync.Mutex
	leases map[structs.AllocID]*lease
}

// NewKeeper returns a keeper whose leases run from the contact's heartbeats.
func NewKeeper(contact *Contact) *Keeper {
	return &Keeper{contact: contact, leases: map[structs.AllocID]*lease{}}
}

// Hook gives a lease to each allocation with stop_on_client_after.
func (k *Keeper) Hook() hook.Hook { return hook.Hook{Alloc: k.steps} }

func (k *Keeper) steps(alloc hook.Alloc) hook.AllocSteps {
	current := alloc.Current()
	l := &lease{alloc: alloc, contact: k.contact, length: current.Group().StopOnClientAfter, confirmed: make(chan struct{})}
	if l.length == 0 {
		return hook.AllocSteps{}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.leases[current.ID] = l
	return hook.AllocSteps{Revocable: true, Task: l.taskSteps, Steps: hook.Steps{Loop: l.keep, Close: func() { k.forget(current.ID) }}}
}

func (k *Keeper) forget(id structs.AllocID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.leases, id)
}

// Confirm starts the lease, if any, of an allocation that the sync just received has listed.
// It returns false if that takes a fresh heartbeat, and a sync after it.
func (k *Keeper) Confirm(id structs.AllocID) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	l := k.leases[id]
	return l == nil || l.confirm()
}

// Shortest returns the length of the shortest lease, or zero if there is none.
func (k *Keeper) Shortest() (shortest time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, l := range k.leases {
		if shortest == 0 || l.length < shortest {
			shortest = l.length
		}
	}
	return shortest
}
