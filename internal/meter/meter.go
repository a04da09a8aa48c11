// Package meter adds up the progress of a copy's parts.
package meter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/pannier-io/pannier/structs"
)

const warmUp = 15 * time.Second

// Meter is safe for concurrent use. The zero value has no parts.
type Meter struct {
	mu     sync.Mutex
	began  time.Time
	gauges []*Gauge
}

// Gauge is one part, in bytes.
type Gauge struct{ Done, Total atomic.Int64 }

// Reset begins another copy.
func (m *Meter) Reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.began, m.gauges = time.Now(), nil
}

// Add returns a new part.
func (m *Meter) Add(total int64) *Gauge {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := &Gauge{}
	g.Total.Store(total)
	m.gauges = append(m.gauges, g)
	return g
}

// Progress says how far the present copy has come.
func (m *Meter) Progress() (p structs.CopyProgress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.gauges {
		done := g.Done.Load()
		p.Bytes, p.Total = p.Bytes+done, p.Total+max(done, g.Total.Load())
	}
	// The first bytes say more of a program's start than of its speed.
	if spent := time.Since(m.began); p.Bytes > 0 && (p.Bytes >= p.Total/20 || spent > warmUp) {
		p.Left = time.Duration(float64(spent) * float64(p.Total-p.Bytes) / float64(p.Bytes)).Round(time.Second)
	}
	return p
}
