package command

import (
	"context"
	"flag"
	"strings"
	"time"

	"github.com/posener/complete"

	"github.com/pannier-io/pannier/api"
)

// completionTimeout keeps a shell from hanging on an agent that does not answer.
const completionTimeout = 2 * time.Second

var searchable = map[string]api.SearchContext{
	"ID":        api.SearchAll,
	"VOLUME":    api.SearchVolumes,
	"PLUGIN":    api.SearchPlugins,
	"JOB":       api.SearchJobs,
	"ALLOC":     api.SearchAllocs,
	"EVAL":      api.SearchEvals,
	"NODE":      api.SearchNodes,
	"NAMESPACE": api.SearchNamespaces,
}

// AutocompleteArgs completes what the command's arguments are named for.
func (b *bound) AutocompleteArgs() complete.Predictor {
	var predictors []complete.Predictor
	for name := range strings.FieldsSeq(b.args) {
		predictors = append(predictors, b.predictor(strings.Trim(name, "[].")))
	}
	return complete.PredictOr(predictors...)
}

// AutocompleteFlags completes the flags, and what their values are named for.
func (b *bound) AutocompleteFlags() complete.Flags {
	f, predictors := b.ownFlags(), complete.Flags{}
	if !b.offline {
		f.connection(b.env)
	}
	f.VisitAll(func(one *flag.Flag) {
		predictors["-"+one.Name] = complete.PredictNothing
		if value, _ := flag.UnquoteUsage(one); !isSwitch(one) {
			predictors["-"+one.Name] = b.predictor(value)
		}
	})
	return predictors
}

func (b *bound) predictor(name string) complete.Predictor {
	switch {
	case name == "FILE" || name == "PATH":
		return complete.PredictFiles("*")
	case name == "DIR":
		return complete.PredictDirs("*")
	case searchable[name] != "":
		return complete.PredictFunc(func(typed complete.Args) []string { return b.search(searchable[name], typed) })
	}
	return complete.PredictAnything
}

// search honours the connection flags that have been typed so far. A failure completes nothing.
func (b *bound) search(kind api.SearchContext, typed complete.Args) (ids []string) {
	ctx, cancel := context.WithTimeout(b.ctx, completionTimeout)
	defer cancel()
	f := b.ownFlags()
	common := f.connection(b.env)
	_, _ = f.parse(typed.Completed) // the line is not finished yet
	client, err := api.NewClient(common.config)
	if err != nil {
		return nil
	}
	defer client.Close()
	found, err := client.Search(ctx, typed.Last, kind)
	if err != nil {
		return nil
	}
	for _, matches := range sorted(found.Matches) {
		for _, id := range matches {
			ids = append(ids, escape(id))
		}
	}
	return ids
}
