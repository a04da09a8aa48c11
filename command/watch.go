package command

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/pannier-io/pannier/api"
)

const (
	// pollInterval bounds a blocking read, as what a command waits for may depend on the time too.
	pollInterval = time.Second
	// outageTimeout lets a wait outlast an election, or a restart of the agent.
	outageTimeout = 30 * time.Second
)

// watch calls look after each change, until it is done. look passes the query
// to its first read, and returns that read's Meta.
func (c *call) watch(p *progress, look func(api.Query) (meta api.Meta, done bool, err error)) error {
	q, answered := api.Query{WaitTime: pollInterval}, time.Now()
	for {
		meta, done, err := look(q)
		switch {
		case err == nil && done:
			return nil
		case err == nil:
			q.WaitIndex, answered = max(meta.Index, 1), time.Now()
			continue
		case !transient(err) || time.Since(answered) > outageTimeout:
			return err
		}
		p.set("Trying again: " + err.Error())
		select {
		case <-c.ctx.Done():
			return err
		case <-time.After(pollInterval / 4):
		}
	}
}

// transient reports whether an error comes of a cluster that is out of reach for now.
func transient(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, io.EOF) || api.StatusOf(err) == http.StatusServiceUnavailable
}

// onVolume makes a request that waits for a plugin, and meanwhile shows what the volume is doing.
func onVolume[T any](c *call, doing, id string, request func() (T, error)) (T, error) {
	p := c.startProgress(doing)
	defer p.stop()
	ctx, cancel := context.WithCancel(c.ctx)
	var looking sync.WaitGroup
	defer looking.Wait()
	defer cancel()
	looking.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pollInterval):
			}
			// A failure here only costs the detail.
			if e, _, err := c.api.ExplainVolume(ctx, id, api.Query{}); err == nil && len(e.Steps) > 0 {
				p.set(doing + ": " + stepLine(e.Steps[0]))
			}
		}
	})
	return request()
}
