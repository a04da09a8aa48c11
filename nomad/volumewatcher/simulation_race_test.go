//go:build race

package volumewatcher

// A history runs on one goroutine, so the race detector only slows it. make test plays all of them without.
const defaultHistories = 8
