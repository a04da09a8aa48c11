package volumewatcher

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

var (
	claimsDesc      = prometheus.NewDesc("pannier_claims", "Claims by state.", []string{"state"}, nil)
	attachmentsDesc = prometheus.NewDesc("pannier_attachments", "Attachments by state.", []string{"state"}, nil)
	volumesDesc     = prometheus.NewDesc("pannier_volumes", "Volumes by plugin.", []string{"plugin"}, nil)
	failingDesc     = prometheus.NewDesc("pannier_volumes_failing", "Volumes with a step whose last try failed.", nil, nil)
	notGrowingDesc  = prometheus.NewDesc("pannier_volumes_not_growing", "Volumes whose grow block can do nothing for them, by reason.", []string{"reason"}, nil)
	oldestDesc      = prometheus.NewDesc("pannier_oldest_release_age_seconds", "Age of the oldest unfinished release.", nil, nil)
)

// metrics are the leader's alone, so that a sum over servers counts nothing twice.
// They are read with no token, so no label may name anything in a namespace.
type metrics struct {
	watcher *Watcher
	forced  *prometheus.CounterVec
	clashes *prometheus.CounterVec
}

func newMetrics(w *Watcher, registerer prometheus.Registerer) *metrics {
	m := &metrics{
		watcher: w,
		forced: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "pannier_forced_detaches_total", Help: "Releases that skipped the node's unmount.",
		}, []string{"plugin", "reason"}),
		clashes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "pannier_mount_clashes_total", Help: "Pairs of allocations that share a volume on a node and ask for different mounts.",
		}, []string{"plugin"}),
	}
	if registerer != nil {
		registerer.MustRegister(m, m.forced, m.clashes)
	}
	return m
}

// Describe implements prometheus.Collector.
func (*metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{claimsDesc, attachmentsDesc, volumesDesc, failingDesc, notGrowingDesc, oldestDesc} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	c := m.watcher.Conditions()
	if c.LeaderSince.IsZero() {
		return
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	snap := m.watcher.cluster.Snapshot()
	counts := snap.Counts()
	for s := structs.ClaimWaiting; s <= structs.ClaimControllerDetached; s++ {
		gauge(claimsDesc, float64(counts.Claims[s.String()]), s.String())
	}
	for _, s := range []structs.AttachmentState{structs.Attaching, structs.Attached, structs.Detaching} {
		gauge(attachmentsDesc, float64(counts.Attachments[s]), string(s))
	}
	for plugin, count := range counts.Volumes {
		gauge(volumesDesc, float64(count), string(plugin))
	}
	stopped := map[structs.GrowStop]int{structs.GrowAtMax: 0, structs.GrowUnmeasured: 0, structs.GrowCannotExpand: 0}
	for v := range snap.NotGrowing() {
		stopped[v.Grown.Stopped]++
	}
	for reason, count := range stopped {
		gauge(notGrowingDesc, float64(count), string(reason))
	}
	failing, oldest := backlog(snap, c)
	gauge(failingDesc, float64(failing))
	gauge(oldestDesc, oldest.Seconds())
}

func backlog(snap *state.Snapshot, c Conditions) (failing int, oldestRelease time.Duration) {
	for _, key := range snap.Unfinished() {
		fails := false
		for s := range newView(snap, key, c).steps {
			fails = fails || s.progress.Failure != nil
			if s.claim != nil && s.claim.State > structs.ClaimTaken {
				oldestRelease = max(oldestRelease, c.Now.Sub(s.claim.ReleaseWanted))
			} else if s.kind == structs.StepControllerUnpublish && s.progress.Failure != nil {
				oldestRelease = max(oldestRelease, c.Now.Sub(s.progress.Since))
			}
		}
		if fails {
			failing++
		}
	}
	return failing, oldestRelease
}
