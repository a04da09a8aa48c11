package rpc

import (
	"io"
	"net"
	"testing"
	"testing/synctest"

	"github.com/shoenig/test/must"
)

func TestWritesAreBatchedInOrderAndSentBeforeAClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		c := batchWrites(near)
		for _, word := range []string{"one ", "two ", "three"} {
			_, err := io.WriteString(c, word)
			must.NoError(t, err)
			synctest.Wait()
		}
		closed := make(chan error)
		go func() { closed <- c.Close() }()
		for _, want := range []string{"one ", "two three"} {
			got := make([]byte, 64)
			size, err := far.Read(got)
			must.NoError(t, err)
			must.Eq(t, want, string(got[:size]))
		}
		must.NoError(t, <-closed)
	})
}

func TestASilentPeerBlocksWritesButNotAClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		c, written, failed := batchWrites(near), 0, make(chan error)
		go func() {
			for ; ; written++ {
				if _, err := c.Write(make([]byte, maxPending)); err != nil {
					failed <- err
					return
				}
			}
		}()
		synctest.Wait()
		must.NoError(t, c.Close())
		must.ErrorIs(t, <-failed, net.ErrClosed)
		must.Eq(t, 2, written)
	})
}
