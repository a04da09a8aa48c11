package structs

import "slices"

// Machine is what an agent can tell of where it runs. A part that it cannot tell is empty.
type Machine struct {
	// Run is new at each start of the agent.
	Run string
	// Boot is the kernel's boot ID, and Firmware the UUID that the hardware or the hypervisor gives.
	Boot, Firmware string
	// Network names the network namespace, as containers share a kernel. Folder is the client's.
	Network, Folder string
}

// MachineMatch says on what ground a machine is taken for the one that a node is on.
type MachineMatch int

// The grounds, weakest first.
const (
	OtherMachine MachineMatch = iota
	SameAddress
	SameFirmware
	// SameKernel also proves that the last agent has ended: it held the folder's lock.
	SameKernel
)

// MatchMachine compares the machine at an address with the one that the node last registered from.
func (n *Node) MatchMachine(m Machine, address string) MachineMatch {
	was := n.Machine
	firmwareKnown, sameBoot := was.Firmware != "" && m.Firmware != "", was.Boot != "" && was.Boot == m.Boot
	switch {
	case m.Run == was.Run:
		return SameKernel
	case m.Run != "" && m.Run == n.DisplacedRun:
		return OtherMachine // it lives beside its successor, so one of them is a copy
	case firmwareKnown && was.Firmware != m.Firmware:
		return OtherMachine
	case sameBoot && was.Network == m.Network && was.Folder == m.Folder:
		return SameKernel
	case sameBoot && was.Network == m.Network:
		return OtherMachine // a copy of the folder, beside the original
	case firmwareKnown && !sameBoot:
		return SameFirmware
	case address == n.Info.Address:
		return SameAddress
	}
	return OtherMachine
}

// RunBy reports whether the run of an agent is the one that speaks for the node.
func (n *Node) RunBy(run string) bool { return n.Machine.Run == "" || n.Machine.Run == run }

// Feature is something that a client can do, and one of an earlier release cannot. The names are stored.
type Feature string

// The features.
const (
	// FeatureExclusiveHostVolumes keeps a host volume's exclusive writer apart from other writers of its folder.
	FeatureExclusiveHostVolumes Feature = "exclusive-host-volumes"
	// FeaturePause holds an allocation still for a backup.
	FeaturePause Feature = "pause"
	// FeatureLeaseGuard ends a leased task in time under every driver, even if its supervisor is stopped or killed.
	FeatureLeaseGuard Feature = "lease-guard"
	// FeatureShortLeaseStop ends a leased task within its allocation's LeaseStopTime, however long its kill timeout.
	FeatureShortLeaseStop Feature = "short-lease-stop"
	// FeatureStandby prepares an allocation while its predecessor runs on.
	FeatureStandby Feature = "standby"
	// FeatureStickyDisk passes an allocation's ephemeral disk on to its replacement.
	FeatureStickyDisk Feature = "sticky-disk"
	// FeatureServices registers services, and runs their checks.
	FeatureServices Feature = "services"
	// FeatureTemplates renders templates that read more than the environment.
	FeatureTemplates Feature = "templates"
	// FeatureIdentity gives tasks their signed identities.
	FeatureIdentity Feature = "identity"
	// FeatureVault is only on a node that has been told of a Vault.
	FeatureVault Feature = "vault"
	// FeatureNetworks knows a network block's other keys than port, and the ports of a task's own.
	FeatureNetworks Feature = "networks"
	// FeatureArtifacts downloads a task's artifacts.
	FeatureArtifacts Feature = "artifacts"
	// FeatureLaunches runs sysbatch jobs, and those that come of a periodic or parameterized one.
	FeatureLaunches Feature = "launches"
	// FeatureWitnesses has witnesses, and is one for other nodes.
	FeatureWitnesses Feature = "witnesses"
)

// Has reports whether the node has said that it has the feature.
func (n *Node) Has(feature Feature) bool { return slices.Contains(n.Info.Features, feature) }
