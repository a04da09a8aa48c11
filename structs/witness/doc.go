// Package witness holds the rules by which other nodes renew a node's leases, and tell a dead node from a deaf one.
// It has no I/O, no lock and no clock. There are three parts:
//
//   - The Holder asks each of its witnesses for grants. Its leases run from the latest moment since which a majority has granted.
//   - A Witness grants while a leader has enrolled it, and refuses for good once a leader has revoked.
//   - The leader chooses the witnesses (Choose), changes them in a joint step (Want, Reported), and inquires into a silent node (Case).
//
// Every majority has a member in any set of witnesses that leaves too few for one. So once such a set refuses, no
// lease runs from later than its last grant. Only lengths of time pass between machines, never a time of day.
package witness
