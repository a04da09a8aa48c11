//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/pannier-io/pannier/e2e/cluster"
)

// cpu asks the kernel for the leader's CPU time. Asking the leader would cost it some.
func (r *rig) cpu() (total time.Duration, err error) {
	pids := r.leader.Processes(r.options.binary, "agent")
	if len(pids) != 1 {
		return 0, fmt.Errorf("the leader has %d processes", len(pids))
	}
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pids[0]))
	for _, thread := range threads {
		text, _ := os.ReadFile(thread) // it may have just ended
		field, _, _ := strings.Cut(string(text), " ")
		nanoseconds, _ := strconv.ParseInt(field, 10, 64)
		total += time.Duration(nanoseconds)
	}
	if total == 0 {
		err = errors.Join(err, errors.New("the kernel keeps no scheduler statistics"))
	}
	return total, err
}

// electionTime reads from a server's log when Raft last made it the leader.
func electionTime(h *cluster.Host) (time.Time, error) {
	text, err := os.ReadFile(h.LogFile())
	var stamp string
	for line := range strings.Lines(string(text)) {
		if strings.Contains(line, "entering leader state") {
			stamp, _, _ = strings.Cut(line, " ")
		}
	}
	at, parseErr := time.Parse("2006-01-02T15:04:05.000Z0700", stamp)
	return at, errors.Join(err, parseErr)
}

func folderSize(dir string) (bytes int64) {
	// Files come and go while it is read.
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}
