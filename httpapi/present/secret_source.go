package present

import (
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
)

// SecretsFrom reads a source for a caller who may. With no source it returns those that are written out.
func SecretsFrom(c *rest.Call, owner structs.SecretOwner, from *structs.SecretSource, writtenOut structs.Secrets) (structs.Secrets, error) {
	switch {
	case from == nil:
		return writtenOut, nil
	case from.Variable != "" && !c.Rights.AllowsVariable(from.VariableKey(), acl.ReadVariable):
		return nil, rest.Denied("secrets_from needs the right to read %s", from)
	}
	return c.Server.SecretSources.Read(c.Context, owner, from)
}
