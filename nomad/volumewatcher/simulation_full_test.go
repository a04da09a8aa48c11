//go:build !race

package volumewatcher

const defaultHistories = fullRun
