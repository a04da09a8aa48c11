package raftstore

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/shoenig/test/must"
)

// tinySegment makes every few appends rotate.
const tinySegment = 1024

// modelled is a log beside what it should hold.
type modelled struct {
	*diskLog
	t       *testing.T
	dir     string
	first   uint64
	entries []string
}

func newModelled(t *testing.T) *modelled {
	m := &modelled{t: t, dir: t.TempDir(), first: 1}
	m.open()
	t.Cleanup(func() { must.NoError(t, m.Close()) })
	return m
}

func (m *modelled) open() {
	var err error
	m.diskLog, err = openLog(m.dir, tinySegment, hclog.NewNullLogger(), func(err error) { m.t.Error(err) })
	must.NoError(m.t, err)
}

func (m *modelled) next() uint64 { return m.first + uint64(len(m.entries)) }

func (m *modelled) append(data string) {
	must.NoError(m.t, m.StoreLog(&raft.Log{Index: m.next(), Data: []byte(data)}))
	m.entries = append(m.entries, data)
}

func (m *modelled) check() {
	for i, want := range m.entries {
		var entry raft.Log
		must.NoError(m.t, m.GetLog(m.first+uint64(i), &entry))
		must.Eq(m.t, want, string(entry.Data))
	}
	last, err := m.LastIndex()
	must.NoError(m.t, err)
	if len(m.entries) > 0 {
		must.Eq(m.t, m.next()-1, last)
	} else {
		must.Zero(m.t, last)
	}
}

func TestLogSurvivesTruncationsAndRestarts(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m, random := newModelled(t), rand.New(rand.NewPCG(seed, 0))
			for step := range 60 {
				for range 1 + random.IntN(4) {
					m.append(fmt.Sprintf("%*d", random.IntN(tinySegment), step))
				}
				// Each of these follows the append at once, and so races with its rotation.
				switch n := 1 + random.IntN(min(4, len(m.entries))); random.IntN(3) {
				case 0:
					must.NoError(t, m.DeleteRange(m.next()-uint64(n), m.next()-1))
					m.entries = m.entries[:len(m.entries)-n]
				case 1:
					must.NoError(t, m.DeleteRange(m.first, m.first+uint64(n)-1))
					m.first, m.entries = m.first+uint64(n), m.entries[n:]
				default:
					must.NoError(t, m.Close())
					m.open()
				}
				m.check()
			}
		})
	}
}

func TestLogGoesOnAfterATornWriteThatFilledASegment(t *testing.T) {
	for _, earlier := range []int{0, 1} {
		m := newModelled(t)
		for range earlier {
			m.append("acknowledged")
		}
		// Put the list back afterwards, as if the crash had come before the rotation.
		list := filepath.Join(m.dir, "wal-meta.db")
		before, err := os.ReadFile(list)
		must.NoError(t, err)
		must.NoError(t, m.StoreLog(&raft.Log{Index: m.next(), Data: make([]byte, tinySegment)}))
		must.NoError(t, m.Close())
		must.NoError(t, os.WriteFile(list, before, 0o600))

		segments, err := filepath.Glob(filepath.Join(m.dir, "*.wal"))
		must.NoError(t, err)
		content, err := os.ReadFile(segments[0])
		must.NoError(t, err)
		content[tinySegment/2]++
		must.NoError(t, os.WriteFile(segments[0], content, 0o600))
		for _, later := range segments[1:] {
			must.NoError(t, os.Remove(later))
		}

		m.open()
		m.append("next")
		must.NoError(t, m.Close())
		m.open()
		m.check()
	}
}
