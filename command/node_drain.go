package command

import (
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

var nodeDrain = &spec{
	name:    "node drain",
	aliases: []string{"node-drain"},
	args:    "[NODE]",
	summary: "Move a node's allocations, and their volumes, elsewhere",
	about: `Plugins stop last, once no volume needs them. The node gets no new work until it is made eligible again.
		Volumes on the node's own disk are copied to other nodes while their services run, and the drain is not complete until all have gone.
		Interrupting the command stops only the watching.`,
	examples: []string{"node drain -enable 4f1c2a9e", "node drain -disable 4f1c2a9e"},
	setup: func(f *flags) action {
		f.forNomad("yes")
		self, detach, order := f.self(), f.detach(), f.drainOrder()
		monitor := f.Bool("monitor", false, "Only watch a drain that is under way.")
		return func(c *call, args []string) error {
			request, err := order.request(*monitor)
			if err != nil {
				return err
			}
			node, err := c.givenNode(args, *self)
			if err != nil {
				return err
			}
			if *monitor {
				return c.followDrain(node, node.ModifyIndex)
			}
			reply, err := c.api.DrainNode(c.ctx, node.ID, request)
			if err != nil {
				return err
			}
			c.warn(reply.Warnings)
			if order.disable {
				c.say("Node %q drain strategy unset", node.ID)
				return nil
			}
			if c.say("Node %q drain strategy set", node.ID); *detach {
				return nil
			}
			return c.followDrain(node, reply.Index)
		}
	},
}

type drainOrder struct {
	api.DrainSpec
	enable, disable, force, noDeadline, keepIneligible bool
	message                                            string
	meta                                               *pairs
}

func (f *flags) drainOrder() *drainOrder {
	o := &drainOrder{meta: f.pairs("meta", "Record `KEY=VALUE` with the drain.")}
	f.BoolVar(&o.enable, "enable", false, "Start a drain.")
	f.BoolVar(&o.disable, "disable", false, "End a drain, and make the node eligible.")
	f.DurationVar(&o.Deadline, "deadline", time.Hour, "Stop whatever is left after `DURATION`.")
	f.BoolVar(&o.force, "force", false, "Stop everything at once. Volumes are still released in order.")
	f.BoolVar(&o.noDeadline, "no-deadline", false, "Let the migrations take as long as they need.")
	f.BoolVar(&o.IgnoreSystemJobs, "ignore-system", false, "Leave system jobs running.")
	f.BoolVar(&o.keepIneligible, "keep-ineligible", false, "With -disable, leave the node ineligible.")
	f.StringVar(&o.message, "m", "", "Record `MESSAGE` with the drain.")
	return o
}

func (o *drainOrder) request(monitor bool) (r api.DrainRequest, err error) {
	switch {
	case o.enable == o.disable != monitor || monitor && o.enable:
		return r, usagef("give one of -enable, -disable and -monitor")
	case o.force && o.noDeadline:
		return r, usagef("-force and -no-deadline cannot go together")
	case o.Deadline <= 0:
		return r, usagef("-deadline must be above zero; see -force and -no-deadline")
	case o.force:
		o.Deadline = -time.Second
	case o.noDeadline:
		o.Deadline = 0
	}
	if o.message != "" {
		*o.meta = append(*o.meta, "message="+o.message)
	}
	if o.enable {
		r.DrainSpec = &o.DrainSpec
	}
	r.MarkEligible = o.disable && !o.keepIneligible
	r.Meta, err = o.meta.toMap("-meta")
	return r, err
}

func (c *call) followDrain(node *api.Node, since uint64) error {
	log := c.startAllocLog("Draining node "+node.Name, since, false)
	defer log.stop()
	emptied, kept, said := false, "", map[string]string{}
	return c.watch(log.progress, func(q api.Query) (meta api.Meta, done bool, err error) {
		// Once the allocations have ended, what is left to change is the node: its detaches, and the drain's end.
		if emptied {
			if _, meta, err = c.api.Node(c.ctx, node.ID, q); err != nil {
				return meta, false, err
			}
			q = api.Query{}
		}
		allocs, allocsMeta, err := c.api.NodeAllocs(c.ctx, node.ID, q)
		if !emptied {
			meta = allocsMeta
		}
		if err != nil {
			return meta, false, err
		}
		now, _, err := c.api.Node(c.ctx, node.ID, api.Query{})
		if err != nil {
			return meta, false, err
		}
		if now.DrainStrategy == nil { // it may have ended since they were read
			if allocs, _, err = c.api.NodeAllocs(c.ctx, node.ID, api.Query{}); err != nil {
				return meta, false, err
			}
		}
		stubs := stubsOf(allocs)
		log.see(stubs)
		left := slices.DeleteFunc(stubs, func(a *api.AllocStub) bool { return ended(a) || now.DrainStrategy == nil && !stopped(a) })
		emptied = len(left) == 0
		switch {
		case now.DrainStrategy != nil || len(left) > 0:
			if names := now.Disk.VolumeNames(); names != kept {
				if kept = names; names != "" {
					log.log("The drain waits for the volumes of which the node has the only copy: %s", names)
				}
			}
			for _, v := range deref(now.Disk).Volumes {
				if v.DrainWaitsFor != said[v.Name()] && v.DrainWaitsFor != "" {
					said[v.Name()] = v.DrainWaitsFor
					log.log("Volume %s: %s", v.Name(), v.DrainWaitsFor)
				}
			}
			log.set(drainLine(now, len(left)))
			return meta, false, nil
		case deref(now.LastDrain).Status == string(structs.DrainCanceled):
			return meta, true, fmt.Errorf("the drain of node %s was canceled", node.Name)
		}
		log.log("Drain complete for node %s", named(node.Name, node.ID))
		for _, a := range now.Attachments {
			log.log("Volume %s is still %s there. To see why, run: %s", a.VolumeID, a.State, c.in(a.Namespace).suggest("volume explain", a.VolumeID))
		}
		return meta, true, nil
	})
}

func drainLine(node *api.Node, allocs int) string {
	line := fmt.Sprintf("Draining node %s: %s and %s left", node.Name, count(allocs, "allocation"), count(len(node.Attachments), "attached volume"))
	for _, a := range node.Attachments {
		if a.Failure != nil {
			return fmt.Sprintf("%s; volume %s is %s: %s", line, a.VolumeID, a.State, a.Failure.Error)
		}
	}
	return line
}
