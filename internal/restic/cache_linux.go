package restic

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// evictTick lets restic get through some tens of megabytes.
const evictTick = 100 * time.Millisecond

// sparingCache keeps the files that a run of restic goes through below the folder from piling up in the
// kernel's cache, where they would push out those of the node's tasks. It returns the call to run.
func sparingCache(c call, folder string) (_ call, stop func()) {
	var pid atomic.Int64
	started := c.started
	c.started = func(id int) {
		if pid.Store(int64(id)); started != nil {
			started(id)
		}
	}
	return c, every(evictTick, func() { evictOpenFiles(pid.Load(), folder) })
}

// evictOpenFiles is only advice, so it passes over what fails. Pages that have yet to be written out stay.
func evictOpenFiles(pid int64, folder string) {
	links, _ := filepath.Glob("/proc/" + strconv.FormatInt(pid, 10) + "/fd/*")
	for _, link := range links {
		path, _ := os.Readlink(link)
		if info, err := os.Stat(link); err != nil || !info.Mode().IsRegular() || !strings.HasPrefix(path, folder+"/") {
			continue
		}
		if file, err := os.OpenFile(link, os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
			_, _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()
		}
	}
}
