package convert

import (
	"cmp"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Repository returns the valid repository that a spec means. Its Node is as the user has named it.
func Repository(spec *api.RepositorySpec) (*structs.Repository, error) {
	r := &structs.Repository{
		Namespace: cmp.Or(spec.Namespace, structs.DefaultNamespace), Name: spec.Name, URL: spec.URL,
		Password: structs.Secrets{structs.PasswordKey: spec.Password}, Env: spec.Env, Shared: spec.Shared, Node: structs.NodeID(spec.Node),
	}
	var err error
	if r.SecretsFrom, err = secretSource(spec.SecretsFrom, spec.Namespace, spec.Password != "" || len(spec.Env) > 0); r.SecretsFrom != nil {
		return r, cmp.Or(err, r.ValidateButSecrets())
	}
	return r, cmp.Or(err, r.Validate())
}

// StateRepository is Repository for that of the cluster's own state, which has no namespace.
func StateRepository(spec *api.RepositorySpec) (*structs.Repository, error) {
	r, _ := Repository(spec) // it is validated below
	if r.Namespace = spec.Namespace; spec.SecretsFrom != nil {
		return nil, errs.InvalidKey("secrets_from", "the repository of the cluster's state is opened when there is no cluster, so its file needs the password itself")
	}
	return r, structs.ValidateStateRepository(*r)
}
