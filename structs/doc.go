// Package structs holds the domain types and their transitions.
//
// It does no I/O, reads no clock and draws no random number, so every server
// computes the same result from the same log. It alone decides the next state
// of a claim or an attachment: a duplicate transition changes nothing, a stale
// one is refused, and no claim moves backwards.
//
// Rows are shared between readers: copy one before changing it. They are stored
// by field name, so a field is never renamed or given a new meaning.
package structs
