package volumewatcher

import (
	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// report logs and counts what an entry added to volumes' histories.
func (w *Watcher) report(c *state.Changes) {
	for _, e := range c.Events {
		level := hclog.Debug
		switch e.Event.Kind {
		case structs.EventForced:
			level = hclog.Warn
			w.metrics.forced.WithLabelValues(string(e.Plugin), e.Event.Detail).Inc()
		case structs.EventClash:
			level = hclog.Warn
			w.metrics.clashes.WithLabelValues(string(e.Plugin)).Inc()
		case structs.EventFailed, structs.EventDrift, structs.EventAbandoned, structs.EventNotGrowing:
			level = hclog.Warn
		case structs.EventAttached, structs.EventDetached, structs.EventCreated, structs.EventExpanded, structs.EventGrowing, structs.EventModified,
			structs.EventMarked, structs.EventSwapped:
			level = hclog.Info
		}
		if w.logger.GetLevel() > level {
			continue
		}
		fields := []any{"volume", e.Volume.String()}
		if e.Event.Node != "" {
			fields = append(fields, "node", e.Event.Node.Short())
		}
		if e.Event.Detail != "" {
			fields = append(fields, "detail", e.Event.Detail)
		}
		w.logger.Log(level, "volume "+string(e.Event.Kind), fields...)
	}
}
