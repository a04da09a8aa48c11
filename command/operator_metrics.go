package command

import "strings"

var operatorMetrics = &spec{
	name:     "operator metrics",
	summary:  "Print an agent's metrics",
	about:    "Those about the whole cluster come from the leader.",
	examples: []string{"operator metrics -format prometheus"},
	setup: func(f *flags) action {
		f.forNomad("pretty")
		out := f.output()
		format := f.String("format", "json", "Print in this `FORMAT`: json or prometheus.")
		return func(c *call, _ []string) error {
			switch {
			case *format == "json":
				metrics, err := c.api.Metrics(c.ctx)
				if err != nil {
					return err
				}
				return out.data(c, metrics)
			case *format != "prometheus" || out.forPrograms():
				return usagef("-format is json or, with neither -json nor -t, prometheus")
			}
			var text strings.Builder
			err := c.api.PrometheusMetrics(c.ctx, &text)
			c.out.text(plain, text.String())
			return err
		}
	},
}
