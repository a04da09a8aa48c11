package jobspec

import (
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/conf"
)

// groupLoneTasks gives each task that stands directly in the job a group of its own name.
func groupLoneTasks(job *conf.Value) {
	for i, f := range job.Fields {
		if f.Key == "task" && len(f.Labels) == 1 {
			job.Fields[i].Key = "group"
			job.Fields[i].Value = &conf.Value{Kind: conf.Object, Pos: f.Pos, Fields: []conf.Field{f}}
		}
	}
}

// expandShorthands rewrites version = "1.2" as operator = "version", value = "1.2",
// and the like, in the constraints and affinities of a job, group or task.
func expandShorthands(parent *conf.Value) {
	parent.Fields = slices.DeleteFunc(parent.Fields, func(f conf.Field) bool {
		return f.Key == "constraint" && len(f.Value.Fields) == 1 && isFalse(f.Value.Get("distinct_hosts"))
	})
	for _, f := range parent.Fields {
		switch f.Key {
		case "group", "task":
			expandShorthands(f.Value)
		case "constraint", "affinity":
			expandOperator(f.Value)
		}
	}
}

func isFalse(v *conf.Value) bool { return v != nil && v.Text == "false" }

func expandOperator(block *conf.Value) {
	for i, f := range block.Fields {
		switch f.Key {
		case "distinct_property":
			block.Fields[i].Key = "attribute"
		case "distinct_hosts", "regexp", "semver", "version", "set_contains", "set_contains_all", "set_contains_any":
			block.Fields[i].Key = "value"
		default:
			continue
		}
		operator := &conf.Value{Kind: conf.String, Pos: f.Pos, Text: f.Key}
		block.Fields = append(block.Fields, conf.Field{Key: "operator", Pos: f.Pos, Value: operator})
	}
}

func separateStaticPorts(dynamic, reserved *[]api.Port) {
	ports := *dynamic
	*dynamic = nil
	for _, port := range ports {
		if port.Value != 0 {
			*reserved = append(*reserved, port)
		} else {
			*dynamic = append(*dynamic, port)
		}
	}
}
