package command

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/api"
)

// printVolumeForecasts gives holders that fare alike one heading.
func (c *call) printVolumeForecasts(forecasts []*api.Forecast) {
	for len(forecasts) > 0 {
		first := forecasts[0]
		var nodes []string
		forecasts = slices.DeleteFunc(slices.Clone(forecasts), func(f *api.Forecast) bool {
			alike := f.Summary == first.Summary && slices.Equal(f.Hindrances, first.Hindrances) && slices.Equal(f.Remedies, first.Remedies)
			if alike && !slices.Contains(nodes, f.NodeName) {
				nodes = append(nodes, f.NodeName)
			}
			return alike
		})
		if first.NodeID == "" {
			c.printForecast("If a job with no disconnect block uses it, and its node dies", first)
		} else {
			c.printForecast(fmt.Sprintf("If node %s dies", strings.Join(nodes, " or ")), first)
		}
	}
}

func (c *call) printJobForecasts(forecasts []*api.Forecast) {
	for _, f := range forecasts {
		c.printForecast(fmt.Sprintf("Volume %q of group %q (%s), if its node dies", f.Block, f.Group, strings.Join(f.Sources, ", ")), f)
	}
}

func (c *call) printForecast(title string, f *api.Forecast) {
	c.heading("%s", title)
	paragraphs := []string{f.Summary}
	for _, hindrance := range f.Hindrances {
		paragraphs = append(paragraphs, hindrance.Description)
	}
	if f.Assumed {
		paragraphs = append(paragraphs, "This goes by the job alone, and assumes that other nodes reach the volume.")
	}
	for _, paragraph := range paragraphs {
		for _, line := range fill(paragraph, lineWidth-2) {
			c.say("  %s", line)
		}
	}
	c.printRemedies(f.Remedies)
}
