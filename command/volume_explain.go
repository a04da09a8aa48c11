package command

import (
	"fmt"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
)

// recentEvents is how much of a history is shown unasked: about one handover.
const recentEvents = 12

var volumeExplain = &spec{
	name:    "volume explain",
	args:    "VOLUME",
	summary: "Say what a volume is doing, why, and what you can do",
	about: `For each unfinished step it gives the node, the age, the last error, the next try and when a forced
		detach would come. Then it lists the holders and the waiters, says what will happen if a holder's node
		dies, and shows the recent history.`,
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
		c.out.line(bold, fmt.Sprintf("Volume %s is not held up.", e.ID))
	}
	c.say("%s", e.Summary)
	c.printSteps(e.Steps, e.Now)
	c.printClaims(e.Claims, e.Attachments, e.Now)
	c.printVolumeForecasts(e.Forecasts)
	c.printHistory(e, verbose)
}

func (c *call) printHistory(e *api.Explanation, verbose bool) {
	events, title := e.History, "History"
	if !verbose && len(events) > recentEvents {
		events = events[len(events)-recentEvents:]
		title = fmt.Sprintf("History (the last %d of %d; -verbose shows all)", recentEvents, len(e.History))
	}
	nodes := c.nodeNames(e.Claims, e.Attachments, events)
	t := newTable("Time", "Event", "Node", "Allocation", "Detail")
	for _, event := range events {
		t.add(clock(event.At, e.Now)+event.At.Format(".000"), event.Kind, blank(named(nodes[event.NodeID], event.NodeID)), blank(shortID(event.AllocID)), blank(eventDetail(event)))
	}
	c.section(title, t)
}

// nodeNames takes what it can from the volume's own records, which outlive a node and need no right to read it.
func (c *call) nodeNames(claims []*api.Claim, attachments []*api.Attachment, events []api.VolumeEvent) map[string]string {
	names := map[string]string{}
	for _, claim := range claims {
		names[claim.NodeID] = claim.NodeName
	}
	for _, attachment := range attachments {
		names[attachment.NodeID] = attachment.NodeName
	}
	for _, event := range events {
		if _, known := names[event.NodeID]; !known && event.NodeID != "" {
			node, _, _ := c.api.Node(c.ctx, event.NodeID, api.Query{}) // the ID alone will do
			names[event.NodeID] = deref(node).Name
		}
	}
	return names
}

// blank keeps an empty cell empty.
func blank(cell string) string { return cell + " " }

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
