package command

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

var nodeStatus = &spec{
	name:     "node status",
	aliases:  []string{"node-status"},
	args:     "[NODE]",
	summary:  "List nodes, or show one",
	about:    "NODE is a name or the start of an ID, here and in the other node commands.",
	examples: []string{"node status", "node status -verbose 4f1c2a9e"},
	setup: func(f *flags) action {
		out, query, verbose, self := f.output(), f.filter(), f.verbose(), f.self()
		short := f.Bool("short", false, "Show only the node's own fields.")
		quiet := f.Bool("quiet", false, "List only whole IDs.")
		return func(c *call, args []string) error {
			if len(args) == 0 && !*self {
				return c.listNodes(*query, out, *quiet, *verbose)
			}
			node, err := c.givenNode(args, *self)
			if err != nil {
				return err
			}
			return c.showNode(node, out, *short, *verbose)
		}
	},
}

func (c *call) listNodes(q api.Query, out *output, quiet, verbose bool) error {
	nodes, err := all(c, c.api.Nodes, q)
	if err != nil {
		return err
	}
	return out.print(c, nodes, func() {
		slices.SortStableFunc(nodes, func(a, b *api.NodeStub) int { return strings.Compare(a.Name, b.Name) })
		t := newTable("ID", "Node Pool", "DC", "Name", "Class", "Drain", "Eligibility", "Status")
		for _, n := range nodes {
			if quiet {
				c.say("%s", n.ID)
			}
			t.add(idFormat(verbose)(n.ID), n.NodePool, n.Datacenter, n.Name, n.NodeClass, str(n.Drain), n.SchedulingEligibility, nodeState(n))
		}
		if !quiet {
			c.table(t, "No nodes registered")
		}
	})
}

func nodeState(n *api.NodeStub) string {
	if n.OutOfService {
		return n.Status + " (out of service)"
	}
	return n.Status
}

func (c *call) showNode(n *api.Node, out *output, short, verbose bool) error {
	if out.forPrograms() {
		return out.data(c, n)
	}
	c.fields(nodeFields(n))
	if short {
		return nil
	}
	allocs, _, err := c.api.NodeAllocs(c.ctx, n.ID, api.Query{})
	if err != nil {
		return err
	}
	c.printNodeDisk(n.Disk)
	c.section("Attachments", attachmentTable(n.Attachments))
	var keys []structs.VolumeKey
	for _, a := range n.Attachments {
		keys = append(keys, structs.VolumeKey{Namespace: a.Namespace, ID: a.VolumeID})
	}
	c.printVolumeUsage(keys)
	c.printWitnesses(n, verbose)
	if verbose {
		c.printNodeDetails(n)
	}
	events := newTable("Time", "Subsystem", "Message")
	for _, event := range slices.Backward(n.Events) {
		events.add(formatTime(event.Timestamp), event.Subsystem, event.Message)
	}
	c.section("Node Events", events)
	c.section("Allocated Resources", resourceTable(n, allocs))
	c.printHostUsage(n)
	c.heading("Allocations")
	c.table(allocTable(stubsOf(allocs), verbose), "No allocations placed")
	if verbose {
		c.mapSection("Attributes", n.Attributes)
		c.mapSection("Meta", n.Meta)
	}
	return nil
}

var verdicts = map[string]string{
	"spared":  "its writers and leases are kept while its witnesses may be hearing from it",
	"revoked": "its leases are revoked, but too few of its witnesses have answered",
	"refused": "its witnesses refuse to renew its leases",
	"dead":    "its witnesses have found it dead",
}

func statusNote(n *api.Node) string {
	switch {
	case !n.AwayUntil.IsZero() && n.Status == "ready":
		return "; its agent has stopped, and is expected back by " + formatTime(n.AwayUntil)
	case verdicts[n.Verdict] != "":
		return "; " + verdicts[n.Verdict]
	}
	return ""
}

func (c *call) printWitnesses(n *api.Node, verbose bool) {
	t := newTable("ID", "Name", "Peer Address", "Status")
	for _, w := range n.Witnesses {
		t.add(idFormat(verbose)(w.ID), w.Name, w.PeerAddr, w.Status)
	}
	c.section("Witnesses", t)
	if slices.ContainsFunc(n.Witnesses, func(w api.Witness) bool { return w.Status == "unreachable" }) {
		c.say("An unreachable witness does not count. It and this node, at %s, must each be able to connect to the other.", n.PeerAddr)
	}
}

func stubsOf(allocs []*api.Alloc) (stubs []*api.AllocStub) {
	for _, alloc := range allocs {
		stubs = append(stubs, &alloc.AllocStub)
	}
	return stubs
}

func nodeFields(n *api.Node) *table {
	drain := str(n.Drain)
	if deadline := formatTime(deref(n.DrainStrategy).ForceDeadline); deadline != "" {
		drain += "; deadline " + deadline
	}
	var drivers []string
	for name, driver := range sorted(n.Drivers) {
		if driver.Healthy {
			drivers = append(drivers, name)
		}
	}
	return &table{
		{"ID", n.ID},
		{"Name", n.Name},
		{"Address", n.Address},
		{"Version", n.Version},
		{"Node Pool", n.NodePool},
		{"Class", n.NodeClass},
		{"DC", n.Datacenter},
		{"Drain", drain},
		{"Eligibility", n.SchedulingEligibility},
		{"Status", nodeState(&n.NodeStub) + statusNote(n)},
		{"Status Since", formatTime(n.StatusSince)},
		{"CSI Controllers", joinKeys(n.CSIControllerPlugins)},
		{"CSI Drivers", joinKeys(n.CSINodePlugins)},
		{"Host Volumes", joinKeys(n.HostVolumes)},
		{"Devices", joinKeys(n.Devices)},
		{"Driver Status", strings.Join(drivers, ",")},
	}
}

func joinKeys[V any](m map[string]V) string { return strings.Join(slices.Sorted(maps.Keys(m)), ",") }

func (c *call) printNodeDetails(n *api.Node) {
	c.section("CSI Controller Plugins", instanceTable("Plugin ID", n.CSIControllerPlugins, idFormat(true), true))
	c.section("CSI Node Plugins", instanceTable("Plugin ID", n.CSINodePlugins, idFormat(true), true))
	hostVolumes := newTable("Name", "Read Only", "Source")
	for name, volume := range sorted(n.HostVolumes) {
		hostVolumes.add(name, str(volume.ReadOnly), volume.Path)
	}
	c.section("Host Volumes", hostVolumes)
	drivers := newTable("Driver", "Detected", "Healthy", "Message")
	for name, driver := range sorted(n.Drivers) {
		drivers.add(name, str(driver.Detected), str(driver.Healthy), driver.HealthDescription)
	}
	c.section("Drivers", drivers)
}

func resourceTable(n *api.Node, allocs []*api.Alloc) *table {
	var cpu, memory int64
	for _, alloc := range allocs {
		if ended(&alloc.AllocStub) {
			continue
		}
		for _, task := range deref(alloc.AllocatedResources).Tasks {
			cpu, memory = cpu+task.CPU.Shares, memory+task.Memory.MemoryMB
		}
	}
	total, reserved := deref(n.NodeResources), deref(n.ReservedResources)
	return &table{{"CPU", "Memory"}, {
		fmt.Sprintf("%d/%d MHz", cpu, total.CPU.Shares-reserved.CPU.Shares),
		fmt.Sprintf("%d/%d MiB", memory, total.Memory.MemoryMB-reserved.Memory.MemoryMB),
	}}
}
