package api

import (
	"context"
	"net/http"
)

// Namespace is a scope for jobs and volumes.
type Namespace struct {
	Name, Description string
	// Quota must be empty: Pannier has no quotas.
	Quota string
	Meta  map[string]string
	Indexes
}

// Namespaces lists those that the token has any right in, by name.
func (c *Client) Namespaces(ctx context.Context, q Query) ([]*Namespace, Meta, error) {
	return read[[]*Namespace](ctx, c, path("namespaces"), q)
}

// NamespaceNamed reads one namespace.
func (c *Client) NamespaceNamed(ctx context.Context, name string, q Query) (*Namespace, Meta, error) {
	return read[*Namespace](ctx, c, path("namespace", name), q)
}

// ApplyNamespace makes or updates a namespace.
func (c *Client) ApplyNamespace(ctx context.Context, namespace *Namespace) error {
	return c.do(ctx, http.MethodPut, path("namespace"), namespace)
}

// DeleteNamespace removes an empty namespace.
func (c *Client) DeleteNamespace(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodDelete, path("namespace", name), nil)
}
