// Demo moves a volume across a cluster of five agents on this machine, and kills
// the leader halfway through. It leaves nothing behind.
package main
