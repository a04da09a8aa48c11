package convert

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/forecast"
)

// APIForecasts words the forecasts.
func APIForecasts(forecasts []forecast.Forecast) []*api.Forecast {
	return each(forecasts, func(f forecast.Forecast) *api.Forecast {
		return &api.Forecast{
			JobID: f.Job, Group: f.Group, Block: f.Block, Sources: f.Sources, AllocID: string(f.Alloc), NodeID: string(f.Node), NodeName: f.NodeName,
			Verdict: apiVerdict(f.Verdict), LostAfter: f.LostAfter, Shared: f.Shared, Assumed: f.Assumed,
			Alternatives: each(f.Alternatives, func(a forecast.Alternative) api.Alternative {
				return api.Alternative{If: string(a.If), Verdict: apiVerdict(a.Verdict)}
			}),
			Hindrances: each(f.Hindrances, func(h forecast.Hindrance) api.Hindrance {
				return api.Hindrance{Kind: string(h), Prevents: h.Prevents(), Description: f.Describe(h)}
			}),
			Summary: f.Summary(), Remedies: each(f.Remedies(), func(r structs.Remedy) api.Remedy { return api.Remedy(r) }),
		}
	})
}

func apiVerdict(v forecast.Verdict) api.Verdict {
	return api.Verdict{Outcome: string(v.Outcome), After: v.After, Veto: string(v.Veto)}
}
