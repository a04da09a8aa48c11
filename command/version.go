package command

import "github.com/pannier-io/pannier/internal/version"

var versionCommand = &spec{
	name:     "version",
	summary:  "Print the version and commit of this program",
	examples: []string{"version"},
	offline:  true,
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, _ []string) error {
			build := struct{ Version, Commit string }{version.Number(), version.Commit()}
			return out.print(c, build, func() { c.say("%s", version.String()) })
		}
	},
}
