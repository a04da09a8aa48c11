//go:build !race

package volumewatcher

const defaultHistories = 2000
