package command

import "github.com/pannier-io/pannier/parse/agentconfig"

var configValidate = &spec{
	name:     "config validate",
	args:     "PATH...",
	summary:  "Check an agent's files",
	about:    "It reads the files and folders as the agent would, and starts nothing. Files that they name, such as certificates, are not opened.",
	examples: []string{"config validate /etc/pannier.d"},
	offline:  true,
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, paths []string) error {
			config, warnings, err := agentconfig.Load(agentconfig.Default(), paths...)
			if err != nil {
				return err
			}
			more, err := config.Finish()
			if err != nil {
				return err
			}
			warnings = append(warnings, more...)
			return out.print(c, struct{ Warnings []string }{warnings}, func() {
				c.warn(warnings...)
				c.say("The configuration is valid.")
			})
		}
	},
}
