package command

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/conf"
)

var aclPolicyApply = &spec{
	name:     "acl policy apply",
	args:     "NAME FILE",
	summary:  "Make or update a policy",
	about:    "FILE holds the rules, in Nomad's syntax. A FILE of - is standard input.",
	examples: []string{"acl policy apply storage-admin storage-admin.hcl"},
	setup: func(f *flags) action {
		description := f.String("description", "", "Describe it with `TEXT`.")
		var job api.JobACL
		f.StringVar(&job.JobID, "job", "", "Grant it to the tasks of the `JOB`, which is in the namespace of this command.")
		f.StringVar(&job.Group, "group", "", "Grant it only to the tasks of that job's `GROUP`.")
		f.StringVar(&job.Task, "task", "", "Grant it only to that group's `TASK`.")
		return func(c *call, args []string) error {
			job.Namespace = c.api.Namespace()
			name, rules, err := c.read(args[1])
			if err != nil {
				return err
			}
			if rules, err = conf.Text(name, rules); err != nil {
				return err
			}
			outcome, err := c.api.ApplyACLPolicy(c.ctx, &api.ACLPolicy{Name: args[0], Description: *description, Rules: string(rules), JobACL: &job})
			if err != nil {
				return err
			}
			c.say("Successfully wrote %q ACL policy!", args[0])
			c.warn(outcome.Warnings)
			return nil
		}
	},
}

var aclPolicyList = &spec{
	name:     "acl policy list",
	summary:  "List the policies",
	examples: []string{"acl policy list"},
	setup: func(f *flags) action {
		return listing(f, (*api.Client).ACLPolicies, "No policies", []string{"Name", "Description"},
			func(p *api.ACLPolicy) []string { return []string{p.Name, p.Description} })
	},
}

var aclPolicyInfo = &spec{
	name:     "acl policy info",
	args:     "NAME",
	summary:  "Show a policy and its rules",
	examples: []string{"acl policy info storage-admin"},
	setup: func(f *flags) action {
		return showing(f, (*api.Client).ACLPolicy, func(c *call, p *api.ACLPolicy) {
			fields, job := &table{{"Name", p.Name}, {"Description", p.Description}}, deref(p.JobACL)
			fields.addIf("Namespace", job.Namespace)
			fields.addIf("Job", job.JobID)
			fields.addIf("Group", job.Group)
			fields.addIf("Task", job.Task)
			c.fields(fields)
			c.heading("Rules")
			c.out.text(plain, p.Rules)
		})
	},
}

var aclPolicyDelete = &spec{
	name:     "acl policy delete",
	args:     "NAME",
	summary:  "Delete a policy",
	examples: []string{"acl policy delete storage-admin"},
	setup:    deleting("policy", (*api.Client).DeleteACLPolicy),
}
