package nomad

import "github.com/prometheus/client_golang/prometheus"

type metrics struct {
	commitTime prometheus.Histogram
}

func newMetrics(s *Server) *metrics {
	m := &metrics{
		commitTime: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "pannier_raft_commit_seconds", Help: "Time from proposing an entry until the leader has applied it.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 15),
		}),
	}
	gauge := func(name, help string, read func() float64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
	}
	s.config.Registerer.MustRegister(m.commitTime,
		gauge("pannier_raft_leader", "1 if this server leads.", func() float64 { return oneIf(s.Leading()) }),
		gauge("pannier_raft_has_leader", "1 if this server knows of a leader.", func() float64 { return oneIf(s.LeaderAddr() != "") }),
		gauge("pannier_raft_term", "The Raft term, which each election raises.", func() float64 { return float64(s.raft.CurrentTerm()) }),
		gauge("pannier_raft_applied_index", "The last entry that this server has applied.", func() float64 { return float64(s.raft.AppliedIndex()) }),
		gauge("pannier_raft_disk_full", "1 if this server has too little room to lead.", func() float64 { return oneIf(s.store.Full()) }),
		gauge("pannier_raft_voters", "Servers that have a vote.", func() float64 { return float64(len(s.Members.Voters())) }),
	)
	return m
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
