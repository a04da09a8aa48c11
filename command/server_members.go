package command

import "net"

var serverMembers = &spec{
	name:     "server members",
	aliases:  []string{"server-members"},
	summary:  "List the servers",
	examples: []string{"server members"},
	setup: func(f *flags) action {
		out := f.output()
		verbose := f.Bool("verbose", false, "Also show each server's tags.")
		return func(c *call, _ []string) error {
			members, err := c.api.Members(c.ctx)
			if err != nil {
				return err
			}
			leader, err := c.api.Leader(c.ctx)
			if err != nil {
				c.warn(err.Error())
			}
			return out.print(c, members.Members, func() {
				t := newTable("Name", "Address", "Port", "Status", "Leader", "Build", "Datacenter", "Region")
				tags := newTable("Name", "Tags")
				for _, m := range members.Members {
					leads := net.JoinHostPort(m.Addr, str(m.Port)) == leader
					t.add(m.Name, m.Addr, str(m.Port), m.Status, str(leads), m.Tags["build"], m.Tags["dc"], m.Tags["region"])
					tags.add(m.Name, formatPairs(m.Tags))
				}
				if c.table(t, "No servers"); *verbose {
					c.section("Tags", tags)
				}
			})
		}
	},
}
