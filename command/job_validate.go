package command

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/parse/jobspec"
)

var jobValidate = &spec{
	name:    "job validate",
	aliases: []string{"validate"},
	args:    "FILE",
	summary: "Check a job file, offline",
	about: `It makes the checks that a server makes on submission: it refuses what Pannier lacks, and warns of what
		it leaves out. A FILE of - is standard input.`,
	examples: []string{"job validate db.nomad.hcl"},
	setup: func(f *flags) action {
		file := f.jobFile()
		return func(c *call, args []string) error {
			_, warnings, err := file.read(c, args[0])
			if err != nil {
				return err
			}
			c.warn(warnings...)
			c.say("Job validation successful")
			return nil
		}
	},
}

// jobFile holds the flags that say how a job file is read.
type jobFile struct{ vars, varFiles *[]string }

func (f *flags) jobFile() jobFile {
	f.Bool("json", false, "Say that FILE is JSON, which is also detected.")
	f.forNomad("hcl2-strict")
	return jobFile{f.list("var", "Set the variable `NAME=VALUE`."), f.list("var-file", "Set variables from `FILE`.")}
}

// read returns a job that has passed every check that needs no cluster.
func (j jobFile) read(c *call, path string) (job *api.Job, warnings []string, err error) {
	name, text, err := c.read(path)
	if err != nil {
		return nil, nil, err
	}
	file, err := jobspec.Read(name, text, jobspec.Options{Vars: *j.vars, VarFiles: *j.varFiles, Environ: c.env.Environ, AllowFiles: true})
	if err != nil {
		return nil, nil, err
	}
	job = file.Job
	if deref(job.Namespace) == "" {
		job.Namespace = new(c.api.Namespace())
	}
	if _, warnings, err = convert.Job(job); err != nil {
		return nil, nil, file.Locate(err)
	}
	return job, warnings, nil
}
