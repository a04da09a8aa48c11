package convert

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
)

// harmless says of each key that has no effect why ignoring it neither loses data nor opens access.
// A key of which that cannot be said is built, or refused.
var harmless = map[string]string{
	"it asks for a token of Consul's, and none is given out":          "TaskGroup.Consul Task.Consul Service.Identity WorkloadIdentity.ServiceName",
	"a token's rights are its role's, which the job cannot widen":     "Vault.Policies",
	"it offers something to operators":                                "Job.UI Task.Actions Task.ScalingPolicies",
	"it is about capacity or placement":                               "Job.AllAtOnce NetworkResource.MBits TaskNetwork.MBits Resources.IOPS Resources.NUMA",
	"a template is written at each start, and its leases are renewed": "Template.VaultGrace RestartPolicy.RenderTemplates",
	"it has only one value":                                           "PeriodicConfig.SpecType ScalingPolicy.Type",
	"its only other value is refused":                                 "LogConfig.Enabled",
	"its block is refused, or is listed here":                         "Unsupported._",
}

// addIgnored adds the keys that are accepted with no effect. A blank field stands for all that its block does not name.
func addIgnored(found map[string]bool, block reflect.Type) {
	for field := range block.Fields() {
		if hasTag(field, "ignored") || hasOption(field, "convert", "unused") || hasOption(field, "hcl", "remain") {
			found[block.Name()+"."+field.Name] = true
		}
		if inner := blockOf(field.Type); inner != nil {
			addIgnored(found, inner)
		}
	}
}

func TestNoIgnoredKeyProtectsDataOrLimitsAccess(t *testing.T) {
	ignored := map[string]bool{}
	for _, file := range []reflect.Type{reflect.TypeFor[api.Job](), reflect.TypeFor[api.VolumeSpec](), reflect.TypeFor[api.VolumeClassSpec]()} {
		addIgnored(ignored, file)
	}
	stated := strings.Fields(strings.Join(slices.Collect(maps.Values(harmless)), " "))
	for key := range ignored {
		test.True(t, slices.Contains(stated, key), test.Sprintf("%s is ignored: build it, refuse it, or say in harmless why it protects nothing", key))
	}
	for _, key := range stated {
		test.True(t, ignored[key], test.Sprintf("%s is no longer ignored: take it out of harmless", key))
	}
}

func TestAKeyThatWouldProtectSomethingIsRefused(t *testing.T) {
	for want, e := range map[string]extras{
		"network.cidr is not supported":         {group: `network { cidr = "10.0.0.0/8" }`},
		"logs.enabled = false is not supported": {task: `logs { enabled = false }`},
	} {
		_, _, err := e.convert(t)
		test.ErrorContains(t, err, want)
	}
	_, warnings, err := extras{task: `logs { enabled = true }`}.convert(t)
	must.NoError(t, err)
	must.SliceEmpty(t, warnings)
}
