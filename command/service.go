package command

import (
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
)

var serviceList = &spec{
	name:     "service list",
	summary:  "List the services that have a working instance",
	examples: []string{"service list"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, _ []string) error {
			listed, _, err := c.api.Services(c.ctx, api.Query{})
			if err != nil {
				return err
			}
			return out.print(c, listed, func() {
				t := newTable("Service Name", "Namespace", "Tags")
				for _, namespace := range listed {
					for _, s := range namespace.Services {
						t.add(s.ServiceName, namespace.Namespace, strings.Join(s.Tags, ","))
					}
				}
				c.table(c.withNamespaces(t), "No services")
			})
		}
	},
}

var serviceInfo = &spec{
	name:     "service info",
	args:     "SERVICE",
	summary:  "Show a service's instances",
	about:    "Those that are critical, as a check fails or their node is down, are shown too. Nobody who looks for the service is given them.",
	examples: []string{"service info postgres"},
	setup: func(f *flags) action {
		out, query, verbose := f.output(), f.filter(), f.verbose()
		return func(c *call, args []string) error {
			instances, err := api.All(*query, func(q api.Query) ([]*api.ServiceRegistration, api.Meta, error) {
				return c.api.Service(c.ctx, args[0], true, q)
			})
			if err != nil {
				return err
			}
			return out.print(c, instances, func() {
				t, id := newTable("Job ID", "Namespace", "Address", "Status", "Tags", "Node ID", "Alloc ID"), idFormat(*verbose)
				for _, s := range instances {
					t.add(s.JobID, s.Namespace, net.JoinHostPort(s.Address, str(s.Port)), s.Status, strings.Join(s.Tags, ","), id(s.NodeID), id(s.AllocID))
				}
				c.table(c.withNamespaces(t), fmt.Sprintf("Service %q has no instances", args[0]))
			})
		}
	},
}

var allocChecks = &spec{
	name:     "alloc checks",
	args:     "ALLOC",
	summary:  "Show the latest result of each of an allocation's checks",
	examples: []string{"alloc checks 9d3e71b5"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, args []string) error {
			c, alloc, err := c.findAlloc(args[0])
			if err != nil {
				return err
			}
			checks, err := c.api.AllocChecks(c.ctx, alloc.ID)
			if err != nil {
				return err
			}
			return out.print(c, checks, func() {
				t := newTable("Service", "Check", "Task", "Status", "Ran", "Output")
				for _, check := range sorted(checks) {
					ran := ""
					if check.Timestamp != 0 {
						ran = ago(time.Unix(check.Timestamp, 0))
					}
					t.add(check.Service, check.Check, check.Task, check.Status, ran, strings.Join(strings.Fields(check.Output), " "))
				}
				c.table(t, "No checks")
			})
		}
	},
}
