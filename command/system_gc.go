package command

var systemGC = &spec{
	name:     "system gc",
	summary:  "Forget ended jobs, allocations, evaluations and nodes now",
	about:    "This happens by itself too. No volume ever needs it in order to be released.",
	examples: []string{"system gc"},
	setup:    noFlags(func(c *call, _ []string) error { return c.api.CollectGarbage(c.ctx) }),
}
