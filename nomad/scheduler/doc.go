// Package scheduler decides which allocations run, and where.
//
// The planner is pure: a snapshot and a time go in, and out come a plan, what
// the job still waits for, and when to look again. It keeps nothing between
// passes, so a new leader carries on from the state alone. The Runner, which
// only the leader runs, wakes the planner and commits its plans.
//
// It promises that:
//   - no node is given more CPU, memory, disk, ports or attachments than it has.
//     Nothing else adds allocations, so the state does not check these again;
//   - a replacement is placed in the entry that stops its predecessor, and an
//     update stops nothing whose replacement has nowhere to go;
//   - a plugin leaves a draining node only after the volumes that need it;
//   - whatever could unblock a job wakes it, and nothing runs while nothing changes.
//
// It does not guard a volume's access mode: the state does, when it admits claims.
package scheduler
