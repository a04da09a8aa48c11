package csi

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/structs"
)

// Metrics counts and times the calls of all of an agent's clients.
type Metrics struct {
	calls   *prometheus.CounterVec
	seconds *prometheus.HistogramVec
}

// NewMetrics registers the metrics. With a nil registerer nobody sees them.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	factory := promauto.With(registerer)
	return &Metrics{
		calls: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "pannier_csi_calls_total",
			Help: "Calls to CSI plugins, by their gRPC code.",
		}, []string{"plugin", "method", "code"}),
		seconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "pannier_csi_call_seconds",
			Help:    "Time taken by calls to CSI plugins.",
			Buckets: []float64{0.005, 0.025, 0.1, 0.5, 2, 10, 30, 120},
		}, []string{"plugin", "method"}),
	}
}

func (m *Metrics) observe(plugin structs.PluginID, method string, code codes.Code, took time.Duration) {
	if m == nil {
		return
	}
	m.calls.WithLabelValues(string(plugin), method, code.String()).Inc()
	m.seconds.WithLabelValues(string(plugin), method).Observe(took.Seconds())
}
