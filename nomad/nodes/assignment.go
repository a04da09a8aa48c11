package nodes

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/witness"
	"github.com/pannier-io/pannier/structs/workload"
)

// assignment is all that a node is to run and mount. A row that changes is a new
// row, so two of these are compared by their pointers.
type assignment struct {
	allocs map[structs.AllocID]*workload.Allocation
	claims map[structs.ClaimKey]claimRows
	// witnesses is nil for a node that knows of none.
	witnesses *witness.Orders
}

// claimRows are what a claim's order is made from. Only a ready claim has a
// volume and an attachment, so no other gives its node any secret.
type claimRows struct {
	claim      *structs.Claim
	volume     *structs.Volume
	attachment *structs.Attachment
	sharedID   bool
	// lost is true if the mount needs secrets that cannot be opened.
	lost bool
}

func assignmentOf(snap *state.Snapshot, node structs.NodeID) *assignment {
	w := &assignment{allocs: map[structs.AllocID]*workload.Allocation{}, claims: map[structs.ClaimKey]claimRows{}}
	if row := snap.Node(node); row != nil && row.Has(structs.FeatureWitnesses) {
		w.witnesses = snap.WitnessOrders(row)
	}
	for alloc := range snap.NodeAllocs(node) {
		w.allocs[alloc.ID] = alloc
	}
	var plugin *structs.Plugin
	for claim := range snap.NodeClaims(node) {
		if plugin == nil || plugin.ID != claim.Plugin {
			plugin = snap.Plugin(claim.Plugin)
		}
		rows := claimRows{claim: claim, sharedID: plugin.MountsByContext() && snap.SharesExternalID(claim.Plugin, claim.ExternalID)}
		if claim.Ready {
			rows.volume, rows.attachment = snap.Volume(claim.Volume), snap.Attachment(claim.Volume, node)
			order := rows.order()
			rows.lost = snap.LostOf(order.Secrets, order.MountOptions.Flags) != nil
		}
		if claim.State <= structs.ClaimUnpublishing {
			w.claims[claim.Key()] = rows
		}
	}
	return w
}

// since returns what turns the old assignment into w, or nil if they are the same. With no old one it returns all.
func (w *assignment) since(old *assignment) *wire.SyncReply {
	reply := &wire.SyncReply{Full: old == nil}
	if old == nil {
		old = &assignment{}
	}
	for id, alloc := range w.allocs {
		if old.allocs[id] != alloc {
			reply.Allocs = append(reply.Allocs, alloc)
		}
	}
	for key, rows := range w.claims {
		if old.claims[key] != rows {
			reply.Claims = append(reply.Claims, rows.order())
		}
	}
	reply.RemovedAllocs, reply.RemovedClaims = missing(old.allocs, w.allocs), missing(old.claims, w.claims)
	if w.witnesses != nil && (old.witnesses == nil || !w.witnesses.Same(old.witnesses)) {
		reply.Witnesses = w.witnesses
	}
	if !reply.Full && reply.Witnesses == nil && len(reply.Allocs)+len(reply.Claims)+len(reply.RemovedAllocs)+len(reply.RemovedClaims) == 0 {
		return nil
	}
	slices.SortFunc(reply.Allocs, func(a, b *workload.Allocation) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	reply.Jobs = jobsOf(reply.Allocs, old)
	return reply
}

// missing returns the keys that only the old map has.
func missing[K comparable, V any](old, now map[K]V) (keys []K) {
	for key := range old {
		if _, kept := now[key]; !kept {
			keys = append(keys, key)
		}
	}
	return keys
}

// jobsOf leaves out the version that an allocation was sent with before.
func jobsOf(allocs []*workload.Allocation, old *assignment) (jobs []*workload.Job) {
	seen := map[state.JobVersion]bool{}
	for _, alloc := range allocs {
		if sent := old.allocs[alloc.ID]; sent != nil && sent.JobIndex == alloc.JobIndex {
			continue
		}
		if version := (state.JobVersion{Job: alloc.JobKey(), Index: alloc.JobIndex}); !seen[version] {
			seen[version] = true
			job := *alloc.Job
			job.Submission = nil
			jobs = append(jobs, &job)
		}
	}
	return jobs
}

func (r claimRows) order() *wire.ClaimOrder {
	order := &wire.ClaimOrder{Claim: r.claim, SharedID: r.sharedID}
	if r.lost {
		return withheld(order)
	}
	if r.volume != nil && r.attachment != nil {
		settings := r.volume.Settings()
		order.MountOptions, order.Secrets = settings.MountOptions.With(r.claim.MountOptions), settings.Secrets
		order.Context, order.PublishContext = r.volume.Context, r.attachment.PublishContext
	}
	return order
}

// withheld returns the order for a claim as one that is not ready yet: the node goes on using a mount that it has, and makes none.
func withheld(order *wire.ClaimOrder) *wire.ClaimOrder {
	waiting := *order.Claim
	waiting.Ready = false
	return &wire.ClaimOrder{Claim: &waiting, SharedID: order.SharedID, SecretsWithheld: order.Claim.Ready}
}

// openOrders opens what each mount needs. The flags in claims and jobs stay sealed, as a node has no use for them.
func (t *tracker) openOrders(orders []*wire.ClaimOrder) error {
	for i, order := range orders {
		secrets, secretsErr := keyring.Open(t.config.Keys, order.Secrets)
		options, optionsErr := keyring.Open(t.config.Keys, order.MountOptions)
		switch err := cmp.Or(secretsErr, optionsErr); {
		case errs.ClassOf(err) == errs.Unavailable:
			return err
		case err != nil:
			t.config.Logger.Error("cannot open a volume's secrets: give them again", "volume", order.Claim.Volume.String(), "error", err)
			orders[i] = withheld(order)
		default:
			order.Secrets, order.MountOptions = secrets, options
		}
	}
	return nil
}
