//go:build linux

package local

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/hashicorp/go-hclog"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"
)

// BenchmarkStall reports the longest wait of a writer during group snapshots of its two images. Like a database, it
// changes a random page of 2 GiB, and syncs a record to its log, some thousand times a second.
func BenchmarkStall(b *testing.B) {
	const size, page = 2 << 30, 8 << 10
	for _, fsType := range []string{"xfs", "btrfs", "ext4"} {
		b.Run(fsType, func(b *testing.B) {
			r := newRig(b, Config{Dir: folderOn(b, fsType, 8*size), Logger: hclog.New(&hclog.LoggerOptions{Output: b.Output()})})
			first, second := r.make(request("data", 2*size, mountAs(writer, "ext4"))), r.make(request("log", size/4, mountAs(writer, "ext4")))
			data, log := openFile(b, filepath.Join(r.mount(first, plain), "data")), openFile(b, filepath.Join(r.mount(second, plain), "log"))
			content := make([]byte, mib)
			_, _ = rand.NewChaCha8([32]byte{}).Read(content)
			for range size / mib {
				_, err := data.Write(content)
				must.NoError(b, err)
			}
			must.NoError(b, data.Sync())

			var longest time.Duration
			var writing sync.WaitGroup
			done := make(chan struct{})
			writing.Go(func() {
				for n, pace := int64(0), time.Tick(time.Millisecond); ; n++ {
					select {
					case <-done:
						return
					case <-pace:
					}
					began := time.Now()
					_, dataErr := data.WriteAt(content[n%1000:][:page], rand.Int64N(size/page)*page)
					_, logErr := log.WriteAt(content[n%1000:][:page], n%2048*page)
					if err := cmp.Or(dataErr, logErr, unix.Fdatasync(int(log.Fd()))); err != nil {
						b.Error(err)
						return
					}
					longest = max(longest, time.Since(began))
				}
			})
			for i := 0; b.Loop(); i++ {
				time.Sleep(2 * time.Second) // the writer splits the blocks that the last snapshot shares
				_, err := r.CreateVolumeGroupSnapshot(b.Context(), &csi.CreateVolumeGroupSnapshotRequest{Name: fmt.Sprint(i), SourceVolumeIds: []string{first, second}})
				must.NoError(b, err)
			}
			close(done)
			writing.Wait()
			b.ReportMetric(float64(longest.Milliseconds()), "ms-stall")
		})
	}
}
