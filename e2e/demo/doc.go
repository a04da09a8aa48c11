// Demo moves a volume across a cluster of five agents on this machine, and kills
// the leader halfway through. It then moves another from one node's disk to another's. It leaves nothing behind.
package main
