package command

import (
	"fmt"
	"strings"
	"time"

	"github.com/pannier-io/pannier/command/api"
)

// recentEvents is how much of a history is shown unasked: about one handover.
const recentEvents = 12

var volumeExplain = &spec{
	name:    "volume explain",
	args:    "VOLUME",
	summary: "Say what a volume is doing, why, and what you can do",
	about: `For each unfinished step it gives the node, the age, the last error, the next try and when a forced
		detach would come. Then it lists the holders, the waiters and the recent history.`,
	examples: []string{"volume explain db"},
	setup: func(f *flags) action {
		out := f.output()
		verbose := f.Bool("verbose", false, "Show all of the history that is kept.")
		return func(c *call, args []string) error {
			c, id, err := c.findVolume(args[0])
			if err != nil {
				return err
			}
			e, _, err := c.api.ExplainVolume(c.ctx, id, api.Query{})
			if err != nil {
				return err
			}
			return out.print(c, e, func() { c.printExplanation(e, *verbose) })
		}
	},
}

func (c *call) printExplanation(e *api.Explanation, verbose bool) {
	if e.Stuck {
		c.out.line(red, fmt.Sprintf("Volume %s is held up.", e.ID))
	} else {
		c.out.line(bold, fmt.Sprintf("Volume %s needs nothing from you.", e.ID))
	}
	c.say("%s", e.Summary)
	c.printSteps(e.Steps, e.Now)
	c.printClaims(e.Claims, e.Attachments, e.Now)
	c.printHistory(e, verbose)
}

func (c *call) printHistory(e *api.Explanation, verbose bool) {
	events, title := e.History, "History"
	if !verbose && len(events) > recentEvents {
		events = events[len(events)-recentEvents:]
		title = fmt.Sprintf("History (the last %d of %d; -verbose shows all)", recentEvents, len(e.History))
	}
	nodes := map[string]string{}
	for _, claim := range e.Claims {
		nodes[claim.NodeID] = claim.NodeName
	}
	for _, attachment := range e.Attachments {
		nodes[attachment.NodeID] = attachment.NodeName
	}
	t := newTable("Time", "Event", "Node", "Allocation", "Detail")
	for _, event := range events {
		t.add(eventTime(event.At, e.Now), event.Kind, blank(named(nodes[event.NodeID], event.NodeID)), blank(shortID(event.AllocID)), blank(eventDetail(event)))
	}
	c.section(title, t)
}

// blank keeps an empty cell empty.
func blank(cell string) string { return cell + " " }

func eventTime(at, now time.Time) string {
	if now.Sub(at) > day/2 {
		return at.Local().Format("Jan 02 15:04:05.000")
	}
	return at.Local().Format("15:04:05.000")
}

func eventDetail(event api.VolumeEvent) string {
	detail := event.Detail
	if event.Took > 0 {
		detail += fmt.Sprintf(" (%s in the plugin)", event.Took.Round(100*time.Microsecond))
	}
	if event.Count > 1 {
		detail += fmt.Sprintf(" (%d times)", event.Count)
	}
	return strings.TrimSpace(detail)
}
