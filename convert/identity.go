package convert

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// vault returns the inherited block, which may be nil, if none is given.
func (b block) vault(given *api.Vault, inherited *workload.Vault) *workload.Vault {
	if given == nil {
		return inherited
	}
	vault := withDefaults[api.Vault, workload.Vault]()
	b.in("vault").read(given, vault)
	return vault
}

func (b block) identities(given *api.Task, task *workload.Task) {
	for i, source := range slices.Concat(given.Identities, []*api.WorkloadIdentity{given.Identity}) {
		if source == nil {
			continue
		}
		identity := withDefaults[api.WorkloadIdentity, workload.Identity]()
		b.inNamed(errs.Key{Name: "identity", Nth: i + 1}, source.Name).read(source, identity)
		if task.Identities = append(task.Identities, *identity); strings.HasPrefix(identity.Name, "consul") && !identity.IsGiven() {
			b.warn("identity "+errs.Quote(identity.Name), "no task logs in to Consul")
		}
	}
	// Nomad's JSON has the default one apart.
	slices.SortStableFunc(task.Identities, func(a, b workload.Identity) int { return cmp.Compare(a.Name, b.Name) })
}

func showIdentities(task *workload.Task, shown *api.Task) {
	for _, identity := range task.Identities {
		if one := show[api.WorkloadIdentity](&identity); identity.Name == workload.DefaultIdentity {
			shown.Identity = one
		} else {
			shown.Identities = append(shown.Identities, one)
		}
	}
	if task.Vault != nil {
		shown.Vault = show[api.Vault](task.Vault)
	}
}
