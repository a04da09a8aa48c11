package agentapi

import (
	"bytes"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
)

func getMetrics(c *rest.Call) (any, error) {
	format, err := c.Params.Choice("format", "json", "prometheus")
	if err != nil {
		return nil, err
	}
	usage := prometheus.NewRegistry()
	usage.MustRegister(usageMetrics{Call: c})
	families, err := prometheus.Gatherers{c.Metrics, usage}.Gather()
	if err != nil {
		return nil, err
	}
	if format == "json" {
		return metricsView(families, time.Now()), nil
	}
	var text bytes.Buffer
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			return nil, err
		}
	}
	return nil, c.Response.SendText(string(expfmt.NewFormat(expfmt.TypeTextPlain)), text.Bytes())
}

func metricsView(families []*dto.MetricFamily, now time.Time) *api.Metrics {
	view := &api.Metrics{
		Timestamp: now.UTC().Round(time.Second).String(),
		Gauges:    []api.Gauge{}, Counters: []api.Sample{}, Samples: []api.Sample{}, Points: []struct{}{},
	}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			labels := map[string]string{}
			for _, label := range m.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			sample := func(count uint64, sum float64) api.Sample {
				return api.Sample{Name: family.GetName(), Count: count, Sum: finite(sum), Mean: finite(sum / float64(count)), Labels: labels}
			}
			switch family.GetType() {
			case dto.MetricType_COUNTER:
				view.Counters = append(view.Counters, sample(uint64(m.GetCounter().GetValue()), m.GetCounter().GetValue()))
			case dto.MetricType_HISTOGRAM:
				view.Samples = append(view.Samples, sample(m.GetHistogram().GetSampleCount(), m.GetHistogram().GetSampleSum()))
			case dto.MetricType_SUMMARY:
				view.Samples = append(view.Samples, sample(m.GetSummary().GetSampleCount(), m.GetSummary().GetSampleSum()))
			default:
				value := m.GetGauge().GetValue() + m.GetUntyped().GetValue()
				view.Gauges = append(view.Gauges, api.Gauge{Name: family.GetName(), Value: finite(value), Labels: labels})
			}
		}
	}
	return view
}

// finite turns what JSON has no number for into zero.
func finite(value float64) float64 {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return 0
	}
	return value
}
