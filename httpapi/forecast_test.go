package httpapi

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
)

func TestAJobsForecastTellsOfVolumesOnlyThoseWhoMayReadThem(t *testing.T) {
	a := start(t, aclsOn)
	a.register("default", "db")
	got(a.ApplyVolumeClass(a.ctx, &api.VolumeClassSpec{Name: "fast", PluginID: testPlugin}))
	tokenWith := func(capability string) *api.Client {
		return a.as(a.grant(`namespace "default" { capabilities = ["` + capability + `"] }`).SecretID)
	}
	for _, block := range []string{volumeBlock("db", ""), volumeBlock("new", "provision {\nclass = \"fast\"\nsize = \"1GiB\"\n}")} {
		job := jobRequest(jobText("j", block, "")).Job
		told := got(tokenWith("read-job").ValidateJob(a.ctx, job)).Forecasts[0]
		must.Eq(t, api.Verdict{Outcome: "operator", Veto: "cannot-detach"}, told.Verdict)
		must.Eq(t, "no-other-node", told.Hindrances[0].Kind)
		must.Eq(t, "fixed-controller", told.Hindrances[1].Kind)

		blind := got(tokenWith("submit-job").ValidateJob(a.ctx, job)).Forecasts[0]
		must.Eq(t, "depends", blind.Outcome)
		must.True(t, blind.Assumed)
		must.SliceEmpty(t, blind.Hindrances)
	}
	must.Eq(t, "operator", read(a.ExplainVolume(a.ctx, "db", api.Query{})).Forecasts[0].Outcome)
}
