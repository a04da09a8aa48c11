package command

import "strings"

var aclBootstrap = &spec{
	name:     "acl bootstrap",
	args:     "[FILE]",
	summary:  "Make the first management token",
	about:    "It works once. FILE, or - for standard input, may hold a UUID to use as the token's secret.",
	examples: []string{"acl bootstrap"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, args []string) (err error) {
			var secret []byte
			if len(args) > 0 {
				if _, secret, err = c.read(args[0]); err != nil {
					return err
				}
			}
			token, err := c.api.BootstrapACL(c.ctx, strings.TrimSpace(string(secret)))
			if err != nil {
				return err
			}
			return out.print(c, token, func() { c.printToken(token) })
		}
	},
}
