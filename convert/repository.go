package convert

import (
	"cmp"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

// Repository returns the valid repository that a spec means. Its Node is as the user has named it.
func Repository(spec *api.RepositorySpec) (*structs.Repository, error) {
	r := &structs.Repository{
		Namespace: cmp.Or(spec.Namespace, structs.DefaultNamespace), Name: spec.Name, URL: spec.URL,
		Password: structs.Secrets{structs.PasswordKey: spec.Password}, Env: spec.Env, Shared: spec.Shared, Node: structs.NodeID(spec.Node),
	}
	return r, r.Validate()
}

// StateRepository is Repository for that of the cluster's own state, which has no namespace.
func StateRepository(spec *api.RepositorySpec) (*structs.Repository, error) {
	r, _ := Repository(spec) // it is validated below
	r.Namespace = spec.Namespace
	return r, structs.ValidateStateRepository(*r)
}
