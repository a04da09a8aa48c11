package command

import "github.com/pannier-io/pannier/parse/volumespec"

var volumeInit = &spec{
	name:     "volume init",
	args:     "[FILE]",
	summary:  "Write an example volume specification",
	about:    "FILE is volume.hcl, or volume.json, unless it is given. An existing file is never replaced.",
	examples: []string{"volume init"},
	offline:  true,
	setup: func(f *flags) action {
		f.csiOnly()
		asJSON := f.Bool("json", false, "Write JSON.")
		return func(c *call, args []string) error {
			path, example := "volume.hcl", volumespec.ExampleHCL
			if *asJSON {
				path, example = "volume.json", volumespec.ExampleJSON
			}
			if len(args) > 0 {
				path = args[0]
			}
			if path == "-" {
				c.out.text(plain, example)
				return nil
			}
			if err := writeNew(path, []byte(example), 0o644); err != nil {
				return err
			}
			c.say("Example volume specification written to %s", path)
			return nil
		}
	},
}
