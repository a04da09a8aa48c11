package command

import (
	"context"

	"github.com/pannier-io/pannier/api"
)

// listing is the setup of a command that prints a list as a table.
func listing[T any](f *flags, list func(*api.Client, context.Context, api.Query) ([]T, api.Meta, error),
	empty string, headings []string, row func(T) []string,
) action {
	out, query := f.output(), f.filter()
	return func(c *call, _ []string) error {
		items, err := api.All(*query, func(q api.Query) ([]T, api.Meta, error) { return list(c.api, c.ctx, q) })
		if err != nil {
			return err
		}
		return out.print(c, items, func() {
			t := newTable(headings...)
			for _, item := range items {
				t.add(row(item)...)
			}
			c.table(t, empty)
		})
	}
}

// showing is the setup of a command that prints the one object that its argument names.
func showing[T any](f *flags, read func(*api.Client, context.Context, string, api.Query) (T, api.Meta, error), show func(*call, T)) action {
	out := f.output()
	return func(c *call, args []string) error {
		item, _, err := read(c.api, c.ctx, args[0], api.Query{})
		if err != nil {
			return err
		}
		return out.print(c, item, func() { show(c, item) })
	}
}

// deleting is the setup of a command that removes the one object that its argument names.
func deleting(kind string, remove func(*api.Client, context.Context, string) error) func(*flags) action {
	return noFlags(func(c *call, args []string) error {
		if err := remove(c.api, c.ctx, args[0]); err != nil {
			return err
		}
		c.say("Successfully deleted %s %q!", kind, args[0])
		return nil
	})
}
