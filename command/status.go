package command

import "github.com/pannier-io/pannier/api"

var status = &spec{
	name:     "status",
	args:     "[ID]",
	summary:  "Show whatever has this ID, or list the jobs",
	about:    "ID may be the start of that of a job, volume, plugin, node, allocation or evaluation.",
	examples: []string{"status", "status 9d3e71b5"},
	setup: func(f *flags) action {
		out, verbose := f.output(), f.verbose()
		return func(c *call, args []string) error {
			if len(args) == 0 {
				return c.listJobs(api.Query{}, out)
			}
			return c.showAnything(args[0], out, *verbose)
		}
	},
}

func (c *call) showAnything(prefix string, out *output, verbose bool) error {
	shows := map[string]func(id string) error{
		"job":    func(id string) error { return c.showJob(id, out, false, verbose, false) },
		"volume": func(id string) error { return c.showVolume(id, out, false, verbose) },
		"plugin": func(id string) error { return c.showPlugin(id, out, false, verbose) },
		"alloc":  func(id string) error { return c.showAlloc(id, out, false, verbose) },
		"eval":   func(id string) error { return c.showEval(id, out, verbose) },
		"node": func(id string) error {
			node, err := c.findNode(id, 1)
			if err != nil {
				return err
			}
			return c.showNode(node, out, false, verbose)
		},
	}
	found, err := c.api.Search(c.ctx, prefix, api.SearchAll)
	if err != nil {
		return err
	}
	var matches []match
	kinds := map[string]string{}
	for kind := range sorted(shows) {
		for _, id := range found.Matches[api.SearchContext(kind+"s")] {
			command := c.suggest(kind+" status", id)
			matches, kinds[command] = append(matches, match{id: id, detail: command}), kind
		}
	}
	m, err := pick("object", prefix, matches)
	if err != nil {
		return err
	}
	return shows[kinds[m.detail]](m.id)
}
