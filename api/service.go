package api

import "context"

// ServiceRegistration is one instance of a service.
type ServiceRegistration struct {
	ID, ServiceName, Namespace         string
	NodeID, Datacenter, JobID, AllocID string
	Tags                               []string
	Address                            string
	Port                               int
	// Meta and Status are Pannier's own.
	Meta   map[string]string `json:",omitempty"`
	Status string
	Indexes
}

// NamespaceServices are the services of one namespace.
type NamespaceServices struct {
	Namespace string
	Services  []ServiceStub
}

// ServiceStub is a service's name, with the tags of all its instances.
type ServiceStub struct {
	ServiceName string
	Tags        []string
}

// CheckStatus is the latest result of one of an allocation's checks.
type CheckStatus struct {
	ID, Check, Service, Group, Task string
	// Mode is readiness if no update waits for it, and else healthiness.
	Mode string
	// Status is pending, success or failure.
	Status     string
	StatusCode int
	Output     string
	// Timestamp is in Unix seconds.
	Timestamp int64
}

// Services lists the services that have an instance which is given out.
func (c *Client) Services(ctx context.Context, q Query) ([]*NamespaceServices, Meta, error) {
	return read[[]*NamespaceServices](ctx, c, path("services"), q)
}

// Service lists the instances that are given out or, with all, also those that fail a check or whose node is down.
func (c *Client) Service(ctx context.Context, name string, all bool, q Query) ([]*ServiceRegistration, Meta, error) {
	return read[[]*ServiceRegistration](ctx, c, path("service", name), q, "all", flag(all))
}

// AllocChecks asks an allocation's node for its checks, by their IDs.
func (c *Client) AllocChecks(ctx context.Context, id string) (map[string]CheckStatus, error) {
	checks, _, err := read[map[string]CheckStatus](ctx, c, path("client", "allocation", id, "checks"), Query{})
	return checks, err
}
