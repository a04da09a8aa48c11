package wire

import (
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs/witness"
)

// A node calls these on any server. Each is committed before it is answered, and may be repeated.
const (
	ReportWitnesses rpc.Method[WitnessReport, Empty] = "Node.ReportWitnesses"
	// BeginAbsence lets the node's leases run from structs.MaxAbsence after the request was sent.
	BeginAbsence rpc.Method[AbsenceRequest, Empty] = "Node.BeginAbsence"
	EndAbsence   rpc.Method[AbsenceRequest, Empty] = "Node.EndAbsence"
)

// Testify is the leader's call to a witness.
const Testify rpc.Method[witness.Question, witness.Testimony] = "Client.Testify"

// A node calls these on its witnesses, at their peer port.
const (
	// Grant fails if the witness refuses.
	Grant rpc.Method[Empty, Empty] = "Peer.Grant"
	// CallBack is answered once the witness has reached the caller's own peer port.
	CallBack rpc.Method[Empty, Empty] = "Peer.CallBack"
)

// WitnessReport is a node's word on its witnesses.
type WitnessReport struct {
	Identity Identity
	Report   witness.Report
}

// AbsenceRequest is about an agent that stops while its tasks run on.
type AbsenceRequest struct {
	Identity Identity
	// Absent is the earlier run whose absence is to end.
	Absent string
}
