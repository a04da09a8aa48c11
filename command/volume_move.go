package command

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/conf"
)

var volumeMove = &spec{
	name:    "volume move",
	args:    "VOLUME",
	summary: "Move a volume's data to another node, class or plugin",
	about: `It copies in rounds while the tasks run, and then stops them, copies the rest, checks it, swaps the disks and starts them again.
		An allocation's volumes move together. Each old disk stays as volume ID-before-TIME. If this command is interrupted, the move goes on.
		Given a volume that is being moved, it changes that move's limits, and follows it.`,
	examples: []string{"volume move -node b db", "volume move -class fast -bandwidth 50MiB db", "volume move -max-downtime 5m db", "volume move -cancel db"},
	setup: func(f *flags) action {
		o := newMoveOptions(f)
		cancel := f.Bool("cancel", false, "Give up on the volume's move, unless it has swapped already.")
		return func(c *call, args []string) error {
			request, err := o.read(c, f)
			if err != nil {
				return err
			}
			move, err := moveOf(c, args[0])
			switch elsewhere := request.NodeID+request.Class+request.PluginID != ""; {
			case err != nil:
			case *cancel && move == nil:
				err = fmt.Errorf("volume %q is not being moved", args[0])
			case *cancel:
				return o.cancel(c, move)
			case move == nil || elsewhere || request.DryRun:
				move, err = c.api.MoveVolume(c.ctx, args[0], request)
				err = c.wholeID(err, api.SearchVolumes, args[0])
			case request.MoveLimits != api.MoveLimits{}:
				move, err = c.api.LimitMove(c.ctx, move.ID, request.MoveLimits)
			}
			if err != nil {
				return err
			}
			return o.follow(c, move)
		}
	},
}

type moveOptions struct {
	request         api.MoveRequest
	out             *output
	secrets         *pairs
	size, bandwidth string
	maxDowntime     time.Duration
	detach          *bool
}

func newMoveOptions(f *flags) *moveOptions {
	o := &moveOptions{out: f.output(), secrets: f.secrets(), detach: f.detach()}
	f.StringVar(&o.request.NodeID, "node", "", "Make the new disks where `NODE` can reach them. Without it, a node is chosen that can run the volume's users.")
	f.StringVar(&o.request.Class, "class", "", "Make the new disks from the class `NAME`.")
	f.StringVar(&o.request.PluginID, "plugin", "", "Make the new disks with the plugin `ID`.")
	f.BoolVar(&o.request.Only, "only", false, "Leave those of the allocation's other volumes where they are that can stay.")
	f.StringVar(&o.size, "size", "", "Make the volume's new disk larger, of `SIZE`.")
	f.StringVar(&o.bandwidth, "bandwidth", "", "Copy at most `SIZE` a second, such as 50MiB. 0 is no limit.")
	f.DurationVar(&o.maxDowntime, "max-downtime", time.Minute, "Stop the tasks only once the last round is expected to take `DURATION` or less.")
	f.BoolVar(&o.request.DryRun, "dry-run", false, "Only say what would move, and where.")
	return o
}

func (o *moveOptions) read(c *call, f *flags) (request api.MoveRequest, err error) {
	if request = o.request; request.NodeID != "" {
		node, err := c.findNode(request.NodeID, 1)
		if err != nil {
			return request, err
		}
		request.NodeID = node.ID
	}
	if f.given("max-downtime") {
		request.MaxDowntime = &o.maxDowntime
	}
	if f.given("size") {
		if request.CapacityBytes, err = conf.ParseSize(o.size); err != nil {
			return request, usagef("-size: %v", err)
		}
	}
	if f.given("bandwidth") {
		bandwidth, err := conf.ParseSize(strings.TrimSuffix(o.bandwidth, "/s"))
		if err != nil {
			return request, usagef("-bandwidth: %v", err)
		}
		request.Bandwidth = &bandwidth
	}
	request.Secrets, err = o.secrets.toMap("-secret")
	return request, err
}

// moveOf returns the move that the volume is in, or nil.
func moveOf(c *call, volume string) (*api.Move, error) {
	moves, err := all(c, c.api.Moves, api.Query{})
	for _, move := range moves {
		if !move.Ended && slices.ContainsFunc(move.Volumes, func(v *api.RestoredVolume) bool { return v.VolumeID == volume }) {
			return move, nil
		}
	}
	return nil, err
}

func (o *moveOptions) follow(c *call, move *api.Move) (err error) {
	switch {
	case move.ID == "":
		return o.out.print(c, move, func() { sayMoves(c.say, "Would move", move) })
	case *o.detach:
		return o.out.print(c, move, func() { sayMoves(c.say, "Moving", move) })
	}
	sayMoves(c.note, "Moving", move)
	volume := move.Volumes[0].VolumeID
	if move, err = awaitMove(c, move); err != nil {
		return fmt.Errorf("%w\nThe move goes on. To give it up: %s", err, c.suggest("volume move -cancel", volume))
	}
	switch err := o.out.print(c, move, func() { showMove(c, move) }); {
	case err != nil || move.Phase == "done":
		return err
	case move.Outrun:
		return fmt.Errorf("the move waits for %s\nTo allow that: %s\nTo give it up: %s", move.WaitsFor,
			c.suggest("volume move -max-downtime "+((2*move.ExpectedDowntime).Truncate(time.Second)+time.Second).String(), volume), c.suggest("volume move -cancel", volume))
	case move.Error == "":
		return errors.New("the move was cancelled, and the volumes have their old disks")
	}
	return fmt.Errorf("the move failed, and the volumes have their old disks: %s", move.Error)
}

func sayMoves(say func(string, ...any), verb string, move *api.Move) {
	for _, v := range move.Volumes {
		say("%s volume %q to node %s, with %s", verb, v.VolumeID, move.NodeName, describeNewDisk(v))
	}
}

// awaitMove returns the move once it has been outrun, or has ended and its new disks are swapped in or gone. It is never nil.
func awaitMove(c *call, move *api.Move) (*api.Move, error) {
	p := c.startProgress(moveStatus(move))
	defer p.stop()
	var ended time.Time
	err := c.watch(p, func(q api.Query) (api.Meta, bool, error) {
		now, meta, err := c.api.Move(c.ctx, move.ID, q)
		if err != nil {
			return meta, false, err
		}
		if move = now; move.Ended && ended.IsZero() {
			ended = time.Now()
		}
		p.set(moveStatus(move))
		return meta, move.Outrun || move.Ended && (len(leftovers(move.Volumes)) == 0 || time.Since(ended) > cleanUpWait), nil
	})
	return move, err
}

func moveStatus(move *api.Move) string {
	status := "The move is " + move.Phase
	switch {
	case move.Ended:
		return "Deleting the new disks"
	case move.Progress != nil:
		status = fmt.Sprintf("Round %d: %s", move.Round, copyProgress(move.Progress))
	case move.WaitsFor != "":
		status = "Waiting for " + move.WaitsFor
	}
	if move.Phase == "filling" && move.ExpectedDowntime > 0 {
		status += fmt.Sprintf(". Expected downtime: %s, and the tasks' own stop and start", move.ExpectedDowntime.Round(100*time.Millisecond))
	}
	return status
}

func showMove(c *call, move *api.Move) {
	if move.Ended {
		warnOfLeftovers(c, move.Volumes)
	}
	if move.Phase != "done" {
		return
	}
	for _, v := range move.Volumes {
		c.say("Volume %q is moved. %s", v.VolumeID, oldDisk(v, move.Keep))
	}
	if !move.StoppedAt.IsZero() {
		c.say("From the stop of its users to the swap: %s", move.Since.Sub(move.StoppedAt).Round(time.Millisecond))
	}
}

func (o *moveOptions) cancel(c *call, move *api.Move) (err error) {
	if move, err = c.api.CancelMove(c.ctx, move.ID); err == nil && !*o.detach {
		move, err = awaitMove(c, move)
	}
	if err != nil {
		return err
	}
	return o.out.print(c, move, func() {
		showMove(c, move)
		c.say("The move has ended, and the volumes have their old disks")
	})
}
