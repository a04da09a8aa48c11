package registry

import (
	"context"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/plugins/csi"
)

const (
	probeTimeout = 10 * time.Second
	// A healthy plugin is probed at steadyProbes, and whenever a call to it goes unanswered.
	steadyProbes = 5 * time.Second
	// An unhealthy one is probed after a tenth of the time for which it has been so, within these bounds.
	quickestProbes = 5 * time.Millisecond
	slowestProbes  = time.Second
)

// probe keeps the instance's health current, and owns its connection, for one run of its process.
func (i *Instance) probe(ctx context.Context) {
	config := i.registry.config
	client, err := csi.New(i.spec.ID, i.spec.Socket, config.Metrics)
	if err != nil {
		i.setHealth(ctx, nil, csi.Description{}, err)
		return
	}
	defer client.Close()

	var about csi.Description
	lost := func() {
		if about.Thawable && i.registry.ctx.Err() == nil {
			config.Thaw(i.spec.ID)
		}
	}
	defer lost()
	for healthy, illSince := false, time.Now(); ctx.Err() == nil; {
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		// Whatever answers after an outage may be another version.
		if err = client.Probe(attempt); err == nil && !healthy {
			about, err = client.Describe(attempt, i.spec.Type, string(config.Node))
		}
		cancel()
		i.setHealth(ctx, client, about, err)
		if healthy && err != nil {
			lost()
		}
		if healthy = err == nil; healthy {
			watch.Until(ctx, i.suspected, time.Now().Add(steadyProbes))
			illSince = time.Now()
		} else {
			watch.Sleep(ctx, min(max(time.Since(illSince)/10, quickestProbes), slowestProbes))
		}
	}
}

func (i *Instance) setHealth(ctx context.Context, client *csi.Client, about csi.Description, err error) {
	var was, is, changed bool
	i.registry.monitor.Change(func() {
		if ctx.Err() != nil {
			return
		}
		was, is = i.client != nil, err == nil
		switch {
		case !is:
			changed, i.client, i.trouble = was || i.trouble != err.Error(), nil, err.Error()
		case !was:
			i.registry.runs++
			changed, i.client, i.about = true, client, about
			i.run = fmt.Sprintf("%s/%d", i.registry.config.Run, i.registry.runs)
		}
	})
	config := i.registry.config
	if changed {
		config.Changed()
	}
	switch {
	case is && !was:
		config.Logger.Info("plugin is healthy", "plugin", i.spec.ID, "type", i.spec.Type, "provider", about.Provider)
		config.Healthy(i.spec.ID)
	case was && !is:
		config.Logger.Warn("plugin is unhealthy", "plugin", i.spec.ID, "type", i.spec.Type, "error", err)
	}
}
