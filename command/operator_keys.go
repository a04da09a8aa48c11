package command

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/conf"
)

var operatorKeysExport = &spec{
	name:    "operator keys export",
	summary: "Print the keys that seal secrets",
	about: `The output is JSON. With it and a backup, anyone can read the secrets in that backup, so keep the two apart.
		It stays good until the next rotation.`,
	examples: []string{"operator keys export"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, _ []string) error {
			export, err := c.api.ExportKeys(c.ctx)
			if err != nil {
				return err
			}
			return out.data(c, export)
		}
	},
}

var operatorKeysImport = &spec{
	name:    "operator keys import",
	args:    "FILE",
	summary: "Add exported keys, so that a backup's secrets open",
	about: `It works before or after the restore, and removes no key. FILE is an export, or a server's keys.json.
		A FILE of - is standard input.`,
	examples: []string{"operator keys import keys.json"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, args []string) error {
			name, text, err := c.read(args[0])
			if err == nil {
				text, err = conf.Text(name, text)
			}
			if err != nil {
				return err
			}
			var export api.KeyExport
			if json.Unmarshal(text, &export) != nil || len(export.Keys) == 0 { // the error might quote a key
				return fmt.Errorf("%s is not what \"%s operator keys export\" prints", name, program)
			}
			reply, err := c.api.ImportKeys(c.ctx, &export)
			if err != nil {
				return err
			}
			return out.print(c, reply, func() {
				c.say("The servers hold the keys of %s", name)
				c.outcome(reply.Outcome)
				c.printLost(reply.Lost)
			})
		}
	},
}

var operatorKeysRotate = &spec{
	name:     "operator keys rotate",
	summary:  "Seal all secrets with a new key",
	about:    "No job or volume changes. The old keys are kept, for old backups. New backups need the new key, so export the keys again.",
	examples: []string{"operator keys rotate"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, _ []string) error {
			reply, err := c.api.RotateKeys(c.ctx)
			if err != nil {
				return err
			}
			return out.print(c, reply, func() {
				c.say("Secrets are now sealed with key %s.", reply.Active)
				c.say("New backups need it, so export the keys again: %s", exportKeys)
				c.printLost(reply.Lost)
			})
		}
	},
}

const exportKeys = "(umask 077; " + program + " operator keys export > keys.json)"

func (c *call) printLost(lost []api.LostSecrets) {
	if len(lost) == 0 {
		return
	}
	t := newTable("Kind", "Namespace", "ID", "Secrets", "Mount Flags", "Key")
	for _, l := range lost {
		t.add(l.Kind, l.Namespace, l.ID, strings.Join(l.Secrets, ","), str(l.MountFlags), strings.Join(l.Keys, ","))
	}
	c.section("To Be Given Again", t)
	c.say("The servers lack the keys of these, and whatever needs them waits.")
	c.say("Submit each again with its secrets and mount flags, or run: %s operator keys import FILE", program)
}
