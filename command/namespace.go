package command

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

var namespaceApply = &spec{
	name:     "namespace apply",
	args:     "NAMESPACE",
	summary:  "Make or update a namespace",
	examples: []string{"namespace apply -description 'Customer databases' prod"},
	setup: func(f *flags) action {
		description := f.String("description", "", "Describe it with `TEXT`.")
		metaPairs := f.pairs("meta", "Record `KEY=VALUE` with it.")
		return func(c *call, args []string) error {
			meta, err := metaPairs.toMap("-meta")
			if err != nil {
				return err
			}
			namespace, _, err := c.api.NamespaceNamed(c.ctx, args[0], api.Query{})
			if notFound(err) {
				namespace = &api.Namespace{Name: args[0]}
			} else if err != nil {
				return err
			}
			if f.given("description") {
				namespace.Description = *description
			}
			namespace.Meta = structs.Overlay(namespace.Meta, meta)
			if err := c.api.ApplyNamespace(c.ctx, namespace); err != nil {
				return err
			}
			c.say("Successfully applied namespace %q!", namespace.Name)
			return nil
		}
	},
}

var namespaceList = &spec{
	name:     "namespace list",
	summary:  "List the namespaces",
	examples: []string{"namespace list"},
	setup: func(f *flags) action {
		return listing(f, (*api.Client).Namespaces, "No namespaces", []string{"Name", "Description"},
			func(n *api.Namespace) []string { return []string{n.Name, n.Description} })
	},
}

var namespaceStatus = &spec{
	name:     "namespace status",
	aliases:  []string{"namespace inspect"},
	args:     "NAMESPACE",
	summary:  "Show a namespace",
	examples: []string{"namespace status prod"},
	setup:    func(f *flags) action { return showing(f, (*api.Client).NamespaceNamed, (*call).printNamespace) },
}

func (c *call) printNamespace(n *api.Namespace) {
	c.fields(&table{{"Name", n.Name}, {"Description", n.Description}})
	c.mapSection("Metadata", n.Meta)
}

var namespaceDelete = &spec{
	name:     "namespace delete",
	args:     "NAMESPACE",
	summary:  "Delete a namespace that holds no jobs or volumes",
	examples: []string{"namespace delete prod"},
	setup:    deleting("namespace", (*api.Client).DeleteNamespace),
}
