package api

import (
	"context"
	"net/http"
)

// RepositorySpec is what a user says of a repository of backups. The hcl tags give each field's key in its file.
type RepositorySpec struct {
	Name      string `hcl:"name,required"`
	Namespace string `hcl:"namespace"`
	// URL is as restic spells it.
	URL      string            `hcl:"url,required"`
	Password string            `hcl:"password"`
	Env      map[string]string `hcl:"env"`
	// SecretsFrom takes the place of both: its item "password" is that, and the others are the env.
	SecretsFrom *SecretSource `hcl:"secrets_from" json:",omitempty"`
	// Shared says that a folder is the same on every node. Node names the one that has it, by its name or its ID.
	Shared bool   `hcl:"shared"`
	Node   string `hcl:"node"`
}

// Repository is a place where backups are kept. Its password and the values of its env are never shown.
type Repository struct {
	Name, Namespace, URL string
	EnvKeys              []string
	SecretsFrom          *SecretSource `json:",omitempty"`
	Shared               bool
	// NodeID is the node that a folder belongs to.
	NodeID, NodeName string
	// ResticID is empty until the repository has been used.
	ResticID string
	Indexes
}

// Repositories lists the repositories of backups.
func (c *Client) Repositories(ctx context.Context, q Query) ([]*Repository, Meta, error) {
	return read[[]*Repository](ctx, c, path("backup-repositories"), q)
}

// ApplyRepository makes or replaces a repository.
func (c *Client) ApplyRepository(ctx context.Context, spec *RepositorySpec) (*Repository, error) {
	return send[*Repository](ctx, c, http.MethodPut, path("backup-repository", spec.Name), spec)
}

// DeleteRepository forgets a repository, leaves what is in it, and returns it as it was.
func (c *Client) DeleteRepository(ctx context.Context, name string) (*Repository, error) {
	return send[*Repository](ctx, c, http.MethodDelete, path("backup-repository", name), nil)
}
