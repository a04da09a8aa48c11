//go:build linux

package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/pannier-io/pannier/e2e/cluster"
)

const electedLine = "entering leader state"

// cpuByRole returns the CPU time so far of all that shares the machine.
func (r *rig) cpuByRole() (map[string]time.Duration, error) {
	own, err := cpuOf("/proc/self")
	times := map[string]time.Duration{"nodes and callers": own}
	for _, server := range r.Servers {
		role := "both followers"
		if server == r.leader {
			role = "leader"
		}
		spent, serverErr := cpuOf(server.AgentProc())
		times[role], err = times[role]+spent, errors.Join(err, serverErr)
	}
	return times, err
}

// cpuOf asks the kernel for a process's CPU time. Asking a server would cost it some.
func cpuOf(proc string) (total time.Duration, err error) {
	threads, err := filepath.Glob(filepath.Join(proc, "task", "*", "schedstat"))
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
		if strings.Contains(line, electedLine) {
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

// countElections reports the changes of leader that nothing asked for.
func (r *rig) countElections() error {
	elections := -1 - r.restarts
	for _, server := range r.Servers {
		text, err := os.ReadFile(server.LogFile())
		if err != nil {
			return err
		}
		elections += strings.Count(string(text), electedLine)
	}
	r.results.set("unplanned elections", float64(elections))
	return r.findLeader()
}
