package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"
)

// ACLPolicy is a named set of rules. A list leaves the rules out.
type ACLPolicy struct {
	Name, Description string
	Rules             string `json:",omitempty"`
	// JobACL, if it names a job, has the policy granted to its tasks.
	JobACL *JobACL `json:",omitempty"`
	Indexes
}

// JobACL names a job or, with the fields that are not empty, a part of it.
type JobACL struct{ Namespace, JobID, Group, Task string }

// The types of token.
const (
	TokenClient     = "client"
	TokenManagement = "management"
)

// ACLToken grants its bearer the policies that it names.
type ACLToken struct {
	AccessorID string
	// SecretID is shown when the token is made, to its own bearer, and to a management token.
	SecretID       string `json:",omitempty"`
	Name, Type     string
	Policies       []string
	Roles          []ACLLink
	Global         bool
	CreateTime     time.Time
	ExpirationTime *time.Time `json:",omitempty"`
	ExpirationTTL  TTL
	Indexes
}

// TTL is a duration that is written as text, such as "1h0m0s", and as "" for none.
type TTL time.Duration

// MarshalJSON writes the text.
func (t TTL) MarshalJSON() ([]byte, error) { return json.Marshal(duration(time.Duration(t))) }

// UnmarshalJSON reads the text, or a number of nanoseconds.
func (t *TTL) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return json.Unmarshal(data, (*time.Duration)(t))
	}
	if text == "" {
		return nil
	}
	parsed, err := time.ParseDuration(text)
	if err != nil {
		return fmt.Errorf("the TTL %.40q is not a duration such as \"8h\"", text)
	}
	*t = TTL(parsed)
	return nil
}

// BootstrapRequest may choose the secret of the first token, a UUID.
type BootstrapRequest struct{ BootstrapSecret string }

// BootstrapACL makes the first management token. secret may be empty.
func (c *Client) BootstrapACL(ctx context.Context, secret string) (*ACLToken, error) {
	return send[*ACLToken](ctx, c, http.MethodPut, path("acl", "bootstrap"), BootstrapRequest{secret})
}

// ACLPolicies lists the policies that the token may read, by name.
func (c *Client) ACLPolicies(ctx context.Context, q Query) ([]*ACLPolicy, Meta, error) {
	return read[[]*ACLPolicy](ctx, c, path("acl", "policies"), q)
}

// ACLPolicy reads one policy.
func (c *Client) ACLPolicy(ctx context.Context, name string, q Query) (*ACLPolicy, Meta, error) {
	return read[*ACLPolicy](ctx, c, path("acl", "policy", name), q)
}

// ApplyACLPolicy makes or updates a policy.
func (c *Client) ApplyACLPolicy(ctx context.Context, policy *ACLPolicy) (*Outcome, error) {
	return send[*Outcome](ctx, c, http.MethodPut, path("acl", "policy", policy.Name), policy)
}

// DeleteACLPolicy removes a policy.
func (c *Client) DeleteACLPolicy(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodDelete, path("acl", "policy", name), nil)
}

// ACLTokens lists the tokens by accessor.
func (c *Client) ACLTokens(ctx context.Context, q Query) ([]*ACLToken, Meta, error) {
	return read[[]*ACLToken](ctx, c, path("acl", "tokens"), q)
}

// ACLToken reads one token. The accessor "self" names the client's own.
func (c *Client) ACLToken(ctx context.Context, accessor string, q Query) (*ACLToken, Meta, error) {
	return read[*ACLToken](ctx, c, path("acl", "token", accessor), q)
}

// CreateACLToken makes a token.
func (c *Client) CreateACLToken(ctx context.Context, token *ACLToken) (*ACLToken, error) {
	return send[*ACLToken](ctx, c, http.MethodPut, path("acl", "token"), token)
}

// UpdateACLToken changes a token's name, type and policies.
func (c *Client) UpdateACLToken(ctx context.Context, token *ACLToken) (*ACLToken, error) {
	return send[*ACLToken](ctx, c, http.MethodPut, path("acl", "token", token.AccessorID), token)
}

// DeleteACLToken revokes a token.
func (c *Client) DeleteACLToken(ctx context.Context, accessor string) error {
	return c.do(ctx, http.MethodDelete, path("acl", "token", accessor), nil)
}

// ACLLink names a role by either field, or a policy by its name.
type ACLLink struct {
	ID   string `json:",omitempty"`
	Name string
}

// ACLRole is a set of policies that tokens share.
type ACLRole struct {
	ID, Name, Description string
	Policies              []ACLLink
	Indexes
}

// ACLRoles lists the roles that the token may read, by ID.
func (c *Client) ACLRoles(ctx context.Context, q Query) ([]*ACLRole, Meta, error) {
	return read[[]*ACLRole](ctx, c, path("acl", "roles"), q)
}

// ACLRole reads one role, by its ID or else by its name.
func (c *Client) ACLRole(ctx context.Context, role string, q Query) (*ACLRole, Meta, error) {
	if uuid.Validate(role) != nil {
		return read[*ACLRole](ctx, c, path("acl", "role", "name", role), q)
	}
	return read[*ACLRole](ctx, c, path("acl", "role", role), q)
}

// PutACLRole updates a role that has an ID, and makes one that has none.
func (c *Client) PutACLRole(ctx context.Context, role *ACLRole) (*ACLRole, error) {
	return send[*ACLRole](ctx, c, http.MethodPut, path("acl", "role"), role)
}

// DeleteACLRole removes a role.
func (c *Client) DeleteACLRole(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, path("acl", "role", id), nil)
}
