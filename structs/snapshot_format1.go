package structs

import "time"

// These are what a call's outcome does to a snapshot in a cluster of format 1, whose entries must keep their meaning.

// TakenInFormat1 is Taken.
func (s *Snapshot) TakenInFormat1(made ProviderSnapshot, now time.Time) *Snapshot {
	next := s.Taken(made, now)
	next.ReadyAt = time.Time{}
	return next
}

// FailInFormat1 is Fail, with any refusal of CreateSnapshot taken for the last word.
func (s *Snapshot) FailInFormat1(step Step, f *Failure, now time.Time) *Snapshot {
	if step != StepSnapshot || !f.Answered() {
		return s.Fail(step, f)
	}
	next := *s
	next.Progress = s.Progress.fail(f)
	switch known := s.Provider.ExternalID != ""; {
	case !known && next.Progress.madeNothing():
		return nil
	case known && s.Phase == SnapshotCreating:
		return next.MarkDeleted(nil, now)
	}
	return &next
}
