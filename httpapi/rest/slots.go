package rest

import "github.com/pannier-io/pannier/structs/errs"

// Slots bounds how many requests of one kind are open.
type Slots struct {
	taken chan struct{}
	what  string
}

func NewSlots(limit int, what string) Slots { return Slots{make(chan struct{}, limit), what} }

// Take never waits. Unless it fails, the caller must give the slot back.
func (s Slots) Take() error {
	select {
	case s.taken <- struct{}{}:
		return nil
	default:
		return errs.Errorf(errs.Limit, "this server has %d %s open, which is its limit; try again later", cap(s.taken), s.what)
	}
}

func (s Slots) Give() { <-s.taken }

// InUse returns how many are taken.
func (s Slots) InUse() int { return len(s.taken) }
