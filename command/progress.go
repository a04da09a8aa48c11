package command

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// quietFor is how long a wait may last before it is worth a word.
	quietFor   = time.Second
	frameEvery = 100 * time.Millisecond
	eraseLine  = "\r\x1b[K"
)

// progress shows what a command waits for: on a terminal as one line that is
// redrawn, and in a pipe as a plain line for each change.
type progress struct {
	console
	began time.Time
	stop  func()

	mu     sync.Mutex
	status string
	shown  string
	drawn  bool
}

// startProgress must be followed by stop. Until then, print only through log.
func (c *call) startProgress(status string) *progress {
	p := &progress{console: c.console, began: time.Now(), status: status}
	ctx, cancel := context.WithCancel(c.ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() { p.animate(ctx) })
	p.stop = func() {
		cancel()
		drawing.Wait()
		p.erase()
	}
	return p
}

func (p *progress) set(status string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status = status
}

// log prints a lasting line of the result, with the time since the start.
func (p *progress) log(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	p.say("%6.2fs  %s", time.Since(p.began).Seconds(), fmt.Sprintf(format, args...))
}

func (p *progress) animate(ctx context.Context) {
	timer := time.NewTimer(quietFor)
	defer timer.Stop()
	for frame := 0; ; frame++ {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			p.draw(frame)
			timer.Reset(frameEvery)
		}
	}
}

func (p *progress) draw(frame int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err.columns > 0 {
		line := []rune(escape(fmt.Sprintf("%c %s  %s", `|/-\`[frame%4], formatSpan(time.Since(p.began)), p.status)))
		fmt.Fprint(p.err.raw, eraseLine, string(line[:min(len(line), p.err.columns-1)]))
	} else if p.status != p.shown && p.status != "" {
		p.note("%s", p.status)
	}
	p.shown, p.drawn = p.status, p.err.columns > 0
}

func (p *progress) erase() {
	if p.drawn {
		fmt.Fprint(p.err.raw, eraseLine)
	}
}
