// Package structs holds volumes, their claims and attachments, nodes and plugins, and their transitions.
//
// It does no I/O, reads no clock and draws no random number, so every server
// computes the same result from the same log. It alone decides the next state
// of a claim or an attachment: a duplicate transition changes nothing, a stale
// one is refused, and no claim moves backwards.
//
// Rows are shared between readers: copy one before changing it. They are stored
// by field name, so a renamed field keeps its old name in a codec tag, and none
// is given a new meaning.
package structs
