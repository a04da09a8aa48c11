package command

import (
	"cmp"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/repositoryspec"
)

var backupRepositoryApply = &spec{
	name:    "backup repository apply",
	args:    "FILE",
	summary: "Make or update a repository of backups",
	about: "FILE gives its name, its url as restic spells it, its password, and in env what restic needs to log in. " +
		"A new repository is initialised by its first backup. Keep the file: it is all that a new cluster needs to restore. A FILE of - is standard input.",
	examples: []string{"backup repository apply offsite.hcl"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, args []string) error {
			given, err := c.readRepository(args[0])
			if err != nil {
				return err
			}
			applied, err := c.in(cmp.Or(given.Namespace, c.api.Namespace())).api.ApplyRepository(c.ctx, given)
			if err != nil {
				return err
			}
			return out.print(c, applied, func() { c.say("Successfully applied backup repository %q!", applied.Name) })
		}
	},
}

func (c *call) readRepository(path string) (*api.RepositorySpec, error) {
	name, text, err := c.read(path)
	if err != nil {
		return nil, err
	}
	return repositoryspec.Parse(name, text)
}

var backupRepositoryList = &spec{
	name:     "backup repository list",
	summary:  "List the repositories of backups",
	examples: []string{"backup repository list"},
	setup: func(f *flags) action {
		return listing(f, (*api.Client).Repositories, "No backup repositories", []string{"Name", "Namespace", "URL", "Node", "Restic ID", "Secrets From"},
			func(r *api.Repository) []string {
				return []string{r.Name, r.Namespace, r.URL, cmp.Or(r.NodeName, r.NodeID, "any"), cmp.Or(r.ResticID[:min(len(r.ResticID), 8)], "not used yet"), formatSource(r.SecretsFrom)}
			})
	},
}

var backupRepositoryDelete = &spec{
	name:     "backup repository delete",
	args:     "NAME",
	summary:  "Forget a repository of backups",
	about:    "All that is in it stays there, and comes back with its file.",
	examples: []string{"backup repository delete offsite"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, args []string) error {
			was, err := c.api.DeleteRepository(c.ctx, args[0])
			if err != nil {
				return err
			}
			return out.print(c, was, func() { c.say("Successfully deleted backup repository %q! Its backups stay at %s", was.Name, was.URL) })
		}
	},
}
