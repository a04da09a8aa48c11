package command

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/parse/jobspec"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/forecast"
)

var jobValidate = &spec{
	name:    "job validate",
	aliases: []string{"validate"},
	args:    "FILE",
	summary: "Check a job file",
	about: `It makes the checks that a server makes on submission: it refuses what Pannier lacks, and warns of what
		it leaves out. It needs no cluster. If one answers, it adds what depends on that, such as a kill_timeout that
		the nodes would cut. For each volume block it says what will happen if the node dies, and how long that takes;
		with no cluster it takes the servers' settings to be the defaults. FILE is HCL or JSON, and - is standard input.`,
	examples: []string{"job validate db.nomad.hcl"},
	setup: func(f *flags) action {
		file := f.jobFile()
		return func(c *call, args []string) error {
			job, warnings, err := file.read(c, args[0])
			if err != nil {
				return err
			}
			verdict := c.askCluster(job)
			if verdict == nil {
				if verdict, err = judgeAlone(job, warnings); err != nil {
					return err
				}
			}
			c.warn(verdict.Warnings)
			c.say("Job validation successful")
			c.printJobForecasts(verdict.Forecasts)
			return nil
		}
	},
}

// judgeAlone answers as a server would that has default settings, and knows nothing else.
func judgeAlone(job *api.Job, warnings []string) (*api.JobValidation, error) {
	stored, _, err := convert.Job(job)
	if err != nil {
		return nil, err
	}
	server := agentconfig.Default().Server
	forecasts := forecast.OfJob(stored, structs.DefaultStorageSettings().Defaults, server.MinHeartbeatTTL+server.HeartbeatGrace)
	return &api.JobValidation{
		DriverConfigValidated: true, Warnings: strings.Join(append(warnings, cutByDefault(job)...), "\n"), Forecasts: convert.APIForecasts(forecasts),
	}, nil
}

// askCluster returns nil unless a cluster soon agrees that the job is valid.
func (c *call) askCluster(job *api.Job) *api.JobValidation {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	verdict, err := c.api.In(*job.Namespace).ValidateJob(ctx, job)
	if err != nil || verdict == nil || verdict.Error != "" {
		return nil
	}
	return verdict
}

// cutByDefault warns of the kill timeouts that a node with default settings would cut.
func cutByDefault(job *api.Job) (warnings []string) {
	limit := agentconfig.Default().Client.MaxKillTimeout
	for _, group := range job.TaskGroups {
		for _, task := range deref(group).Tasks {
			if timeout := deref(deref(task).KillTimeout); timeout > limit {
				warnings = append(warnings, fmt.Sprintf("group %q: task %q: kill_timeout = %s is cut to %s, unless the client's max_kill_timeout is raised",
					deref(group.Name), task.Name, timeout, limit))
			}
		}
	}
	return warnings
}

// jobFile holds the flags that say how a job file is read.
type jobFile struct{ vars, varFiles *[]string }

func (f *flags) jobFile() jobFile {
	f.forNomad("hcl2-strict")
	f.Bool("json", false, "Say that FILE is JSON, which is also detected.")
	return jobFile{f.list("var", "Set the variable `NAME=VALUE`."), f.list("var-file", "Set variables from `FILE`.")}
}

// read returns a job that has passed every check that needs no cluster, or else all of its problems, after its warnings.
func (j jobFile) read(c *call, path string) (job *api.Job, warnings []string, err error) {
	name, text, err := c.read(path)
	if err != nil {
		return nil, nil, err
	}
	file, err := jobspec.Read(name, text, jobspec.Options{Vars: *j.vars, VarFiles: *j.varFiles, Environ: c.env.Environ, AllowFiles: true})
	if job = file.Job; job == nil {
		return nil, nil, err
	}
	if deref(job.Namespace) == "" {
		job.Namespace = new(c.api.Namespace())
	}
	_, warnings, invalid := convert.Job(job)
	if invalid != nil {
		err = errors.Join(err, file.Locate(invalid))
	}
	if err != nil {
		c.warn(strings.Join(warnings, "\n"))
	}
	return job, warnings, err
}
