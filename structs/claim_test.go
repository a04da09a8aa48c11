package structs

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/errs"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func accessOf(mode AccessMode, readOnly bool) Access {
	return Access{Capability{mode, FileSystem}, readOnly}
}

func TestAccessModesAdmit(t *testing.T) {
	const reader, writer = true, false
	for _, c := range []struct {
		mode          AccessMode
		holder, comer bool
		shares        bool
	}{
		{SingleNodeReader, reader, reader, false},
		{SingleNodeWriter, writer, writer, false},
		{SingleNodeWriter, reader, reader, false},
		{SingleNodeWriter, writer, reader, false},
		{MultiNodeReader, reader, reader, true},
		{MultiNodeSingleWriter, writer, writer, false},
		{MultiNodeSingleWriter, writer, reader, true},
		{MultiNodeSingleWriter, reader, writer, true},
		{MultiNodeMultiWriter, writer, writer, true},
	} {
		must.Eq(t, !c.shares, accessOf(c.mode, c.holder).Excludes(accessOf(c.mode, c.comer)), must.Sprintf("%+v", c))
	}
	must.True(t, accessOf(MultiNodeReader, reader).Excludes(accessOf(MultiNodeMultiWriter, reader)))
	block := Access{Capability: Capability{MultiNodeMultiWriter, BlockDevice}}
	must.True(t, block.Excludes(accessOf(MultiNodeMultiWriter, writer)))
}

func TestNoTransitionMovesAClaimBackOrSkipsAState(t *testing.T) {
	hear := func(r ClaimReport) func(*Claim) (*Claim, error) {
		return func(c *Claim) (*Claim, error) { return c.ApplyReport(r, noon), nil }
	}
	transitions := map[string]func(*Claim) (*Claim, error){
		"take":           func(c *Claim) (*Claim, error) { return c.Take(&Volume{}, noon), nil },
		"release":        func(c *Claim) (*Claim, error) { return c.Release(true, noon), nil },
		"mounted":        hear(ClaimReport{Step: StepNodePublish}),
		"unmounted":      hear(ClaimReport{Step: StepNodeUnpublish}),
		"unmount failed": hear(ClaimReport{Step: StepNodeUnpublish, Failure: &Failure{}}),
		"skip":           func(c *Claim) (*Claim, error) { return c.SkipUnmount(Fence{Kind: FencePurged}, noon) },
		"pass":           func(c *Claim) (*Claim, error) { return c.PassController(nil, noon) },
	}
	for name, transition := range transitions {
		for from := ClaimWaiting; from <= ClaimControllerDetached; from++ {
			claim := &Claim{State: from, Granted: from > ClaimWaiting}
			before := *claim
			next, err := transition(claim)
			must.Eq(t, before, *claim, must.Sprint(name, " changed its row in place"))
			if err != nil {
				must.Eq(t, errs.Stale, errs.ClassOf(err))
			} else if next != nil {
				must.Between(t, from, next.State, from+1, must.Sprint(name))
				again, err := transition(next)
				must.NoError(t, err)
				must.Eq(t, next, again, must.Sprint("a second ", name, " changed the claim"))
			}
		}
	}
}

func TestOnlyAnExitedTaskCanBeAbandoned(t *testing.T) {
	must.Error(t, (&Claim{State: ClaimTaken}).Abandon())
	must.Error(t, (&Claim{State: ClaimUnpublishing, Granted: true}).Abandon())
	must.NoError(t, (&Claim{State: ClaimUnpublishing, Granted: true, TasksExited: true}).Abandon())
	must.NoError(t, (&Claim{State: ClaimNodeDetached, Granted: true}).Abandon())
}

func TestForceDetachTable(t *testing.T) {
	at := func(seconds int) time.Time { return noon.Add(time.Duration(seconds) * time.Second) }
	down := &Node{Status: NodeDown, LastHeard: at(0), StatusSince: at(20)}
	attached, bare := &Attachment{Published: true}, &Attachment{}
	rules := FenceRules{MaxWait: 6 * time.Minute, OnTimeout: true}
	hollow := FenceRules{MaxWait: 6 * time.Minute, OnTimeout: true, DetachIsNoFence: true}
	offering := func(modes ...AccessMode) *Volume {
		v := &Volume{}
		for _, mode := range modes {
			v.Spec.Capabilities = append(v.Spec.Capabilities, accessOf(mode, false).Capability)
		}
		return v
	}
	writer := Claim{Access: accessOf(SingleNodeWriter, false), ReleaseWanted: at(10)}
	leased, container, sharer, late := writer, writer, writer, writer
	leased.Lease = Lease{After: 5 * time.Second, StopTime: 3 * time.Second}
	container.Lease = Lease{After: 5 * time.Second, NeedsDetach: true}
	sharer.Access, late.ReleaseWanted = accessOf(MultiNodeMultiWriter, false), at(100)

	for name, c := range map[string]struct{ want, got Fence }{
		"heartbeating":                      {Fence{Veto: VetoHeartbeating}, leased.Fence(nil, &Node{Status: NodeReady}, attached, rules)},
		"back from out of service":          {Fence{Veto: VetoHeartbeating}, leased.Fence(nil, &Node{Status: NodeReady, OutOfService: true}, attached, rules)},
		"out of service":                    {Fence{Kind: FenceOutOfService}, writer.Fence(nil, &Node{Status: NodeDown, OutOfService: true}, bare, FenceRules{})},
		"purged":                            {Fence{Kind: FencePurged}, writer.Fence(nil, nil, bare, FenceRules{})},
		"lease":                             {Fence{Kind: FenceLease, At: at(10)}, leased.Fence(nil, down, bare, FenceRules{})},
		"lease under a new leader":          {Fence{Kind: FenceLease, At: at(60)}, leased.Fence(nil, down, bare, FenceRules{LeaderSince: at(50)})},
		"container's lease":                 {Fence{Kind: FenceLease, At: at(7)}, container.Fence(nil, down, attached, rules)},
		"container with no detach":          {Fence{Veto: VetoCannotDetach}, container.Fence(nil, down, bare, rules)},
		"down after it was wanted":          {Fence{Kind: FenceTimeout, At: at(380)}, writer.Fence(nil, down, attached, rules)},
		"wanted after it went down":         {Fence{Kind: FenceTimeout, At: at(460)}, late.Fence(nil, down, attached, rules)},
		"turned off":                        {Fence{Veto: VetoSetting}, writer.Fence(nil, down, attached, FenceRules{})},
		"writer with no detach":             {Fence{Veto: VetoCannotDetach}, writer.Fence(nil, down, bare, rules)},
		"detach that is no fence":           {Fence{Veto: VetoCannotDetach}, writer.Fence(nil, down, attached, hollow)},
		"lease with no fence":               {Fence{Kind: FenceLease, At: at(10)}, leased.Fence(nil, down, attached, hollow)},
		"sharer with no fence":              {Fence{Kind: FenceTimeout, At: at(380)}, sharer.Fence(offering(MultiNodeMultiWriter, MultiNodeReader), down, attached, hollow)},
		"sharer before an exclusive writer": {Fence{Veto: VetoCannotDetach}, sharer.Fence(offering(MultiNodeMultiWriter, SingleNodeWriter), down, attached, hollow)},
		"sharer with no detach":             {Fence{Kind: FenceTimeout, At: at(380)}, sharer.Fence(nil, down, bare, rules)},
	} {
		must.Eq(t, c.want, c.got, must.Sprint(name))
		must.NotEq(t, "", c.got.String())
	}
}
