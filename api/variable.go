package api

import (
	"context"
	"net/http"
	"strconv"
	"strings"
)

// Variable is a set of secrets under a path. The hcl tags give each field's key in its file.
type Variable struct {
	Namespace string `hcl:"namespace"`
	Path      string `hcl:"path"`
	// Items are left out of lists, and wherever the token may not read them.
	Items map[string]string `hcl:"items" json:",omitempty"`

	CreateIndex uint64 `hcl:"create_index"`
	ModifyIndex uint64 `hcl:"modify_index"`
	CreateTime  int64  `hcl:"create_time"`
	ModifyTime  int64  `hcl:"modify_time"`
}

func variablePath(p string) string {
	return path(append([]string{"var"}, strings.Split(strings.Trim(p, "/"), "/")...)...)
}

// checkIndex takes nil for no check, and zero for a variable that must not exist.
func checkIndex(index *uint64) string {
	if index == nil {
		return ""
	}
	return strconv.FormatUint(*index, 10)
}

// Variables lists those that the token may list, without their items.
func (c *Client) Variables(ctx context.Context, q Query) ([]*Variable, Meta, error) {
	return read[[]*Variable](ctx, c, path("vars"), q)
}

// Variable reads one.
func (c *Client) Variable(ctx context.Context, p string, q Query) (*Variable, Meta, error) {
	return read[*Variable](ctx, c, variablePath(p), q)
}

// PutVariable makes or replaces one. If its ModifyIndex is not the check, the status is 409 and the message is the variable as it is.
func (c *Client) PutVariable(ctx context.Context, v *Variable, check *uint64) (*Variable, error) {
	return send[*Variable](ctx, c, http.MethodPut, variablePath(v.Path), v, "cas", checkIndex(check))
}

// DeleteVariable removes one, if it exists. The check is as in PutVariable.
func (c *Client) DeleteVariable(ctx context.Context, p string, check *uint64) error {
	return c.do(ctx, http.MethodDelete, variablePath(p), nil, "cas", checkIndex(check))
}
