package volumewatcher

import (
	"fmt"
	"strings"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/shell"
)

// remedies says what an operator can do about a step that is failing or waiting.
func (v *view) remedies(s step) []structs.Remedy {
	plugin := structs.Remedy{Advice: "Check the plugin and its logs; the step is retried by itself.", Command: command("plugin status", "", string(v.plugin))}
	switch s.hold {
	case holdUnmount:
		return v.unmountRemedies(s, plugin)
	case holdWitnesses:
		return []structs.Remedy{{Advice: "Restore the node's way to the servers, and nothing stops.", Command: command("node status", "", string(s.node))}, outOfService(s.node)}
	case holdPlugin:
		plugin.Advice = "Start or repair the plugin; the step goes on as soon as it is healthy."
		return append([]structs.Remedy{plugin}, v.giveUpRemedies(s)...)
	case holdFolder:
		return v.folderRemedies(s)
	case holdRoom:
		return append([]structs.Remedy{{Advice: "Delete other volumes or snapshots on that node, or enlarge its disk."}}, v.giveUpRemedies(s)...)
	case holdEarlierCall:
		return []structs.Remedy{outOfService(s.awaited.ID)}
	case holdReport:
		if s.fence.Veto == structs.VetoHeartbeating {
			return []structs.Remedy{{Advice: "If this lasts, see the node's log for a task that will not stop or a mount that is kept busy.", Command: command("node status", "", string(s.awaited.ID))}}
		}
		return v.silenceRemedies(s, s.awaited.ID)
	case holdConfirm:
		return v.holdRemedies(s)
	case holdSharedID:
		return []structs.Remedy{{Advice: "Stop the jobs of all but one of those volumes, and deregister them. For this one:", Command: v.command("volume deregister")}}
	case holdReplacement, holdVacant:
		return v.replacementRemedies()
	case holdSecrets:
		return v.secretRemedies(s)
	case holdUnused:
		if v.volume.Swapped().Role == structs.RoleFresh {
			return nil // it cannot be kept, and its copier is being stopped
		}
		return []structs.Remedy{{Advice: "Stop the jobs that use it, or keep the volume:", Command: v.command("volume delete -when-unused -undo")}}
	case holdClass:
		return append([]structs.Remedy{structs.RemedyToFillIn("Apply the class", "pannier volume class apply FILE")}, v.giveUpRemedies(s)...)
	case holdRefused:
		if s.kind == structs.StepNodeExpand {
			return []structs.Remedy{{Advice: "Replace the allocation; the file system is grown at its next mount.", Command: v.inNamespace("alloc stop", string(s.claim.Alloc))}}
		}
		return v.giveUpRemedies(s)
	case holdHungMount:
		plugin.Advice = "Check the plugin, and the server or disk behind the mount. The tasks go on once it answers."
		return []structs.Remedy{plugin}
	case holdOffline:
		return append([]structs.Remedy{{Advice: "Stop the jobs that use it; it is grown before it is attached again."}}, v.giveUpRemedies(s)...)
	}
	switch f := s.progress.Failure; {
	case f == nil:
		return nil
	case s.kind == structs.StepNodePublish && s.claim.Mounted:
		advice := "See whether the tasks have stopped. The node's kernel log may say why the mount died."
		return []structs.Remedy{{Advice: advice, Command: v.inNamespace("alloc status", string(s.claim.Alloc))}, plugin}
	case f.Err.Class == errs.Infeasible:
		plugin.Advice = "Check the plugin and its logs. It has refused the request as it stands, so retries are rare."
		return append(v.giveUpRemedies(s), plugin)
	}
	return append([]structs.Remedy{plugin}, v.giveUpRemedies(s)...)
}

func (v *view) unmountRemedies(s step, plugin structs.Remedy) []structs.Remedy {
	switch {
	case s.fence.Veto != structs.VetoHeartbeating:
		return v.silenceRemedies(s, s.node)
	case s.progress.Failure != nil:
		return []structs.Remedy{plugin, {Advice: "Look on the node for a process that keeps the mount busy. A node that heartbeats is never detached by force."}}
	}
	return []structs.Remedy{{Advice: "See whether the tasks have exited.", Command: v.inNamespace("alloc status", string(s.claim.Alloc))}}
}

// silenceRemedies are for a wait on a node that does not answer.
func (v *view) silenceRemedies(s step, node structs.NodeID) []structs.Remedy {
	remedies := []structs.Remedy{{Advice: "Bring the node back; it then unmounts by itself."}, outOfService(node)}
	switch row := v.snap.Node(node); {
	case row == nil || s.hold != holdUnmount:
	case row.LeaseVeto() == structs.VetoWitnesses && !row.Spared():
		remedies = append(remedies, structs.Remedy{Advice: "Or bring back its witnesses; the wait ends once enough of them answer.", Command: command("node status", "", string(node))})
	case s.fence.Kind == structs.FenceTimeout && !row.Witnessed() && s.claim.NeedsWitnesses() && !v.rules.DetachIsNoFence:
		remedies = append(remedies, structs.Remedy{Advice: "It had no witnesses to find it dead. For next time, open the clients' peer ports to each other.", Command: command("node status", "", string(node))})
	}
	// No fence makes a volume leave a dead node's own disk.
	if s.fence.Veto != structs.VetoCannotDetach || v.snap.FolderOfVolume(v.volume) != "" {
		return remedies
	}
	if s.hold == holdUnmount {
		remedies = append(remedies, structs.Remedy{Advice: "So that the volume moves by itself next time, give the group a lease: disconnect { stop_on_client_after }."})
	}
	if v.snap.Plugin(v.plugin).Attaches() && v.rules.DetachIsNoFence {
		remedies = append(remedies, structs.Remedy{Advice: fmt.Sprintf(
			"If the provider really takes a detached disk away from its machine, say so in each server's file: server { storage { plugin %q { detach_fences = true } } }.", v.plugin)})
	}
	return remedies
}

// holdRemedies give the safe choice first.
func (v *view) holdRemedies(s step) []structs.Remedy {
	confirm := func(advice string) structs.Remedy {
		return structs.Remedy{Advice: advice, Command: v.command("volume confirm")}
	}
	switch {
	case s.kind == structs.StepDeleteSnapshot:
		return []structs.Remedy{{Advice: "If it is still to go, delete it again.", Command: v.inNamespace("volume snapshot delete", string(v.plugin), s.snapshot.Provider.ExternalID)}}
	case s.snapshot != nil:
		return []structs.Remedy{confirm("Let the volume's snapshots, and whatever else it holds, go on.")}
	case v.volume.Holds(structs.HoldDelete) && v.volume.Owner == "" && v.volume.Swapped().Role != structs.RoleFresh:
		return []structs.Remedy{{Advice: "Keep the volume.", Command: v.command("volume delete -when-unused -undo")}, confirm("Or let it be destroyed.")}
	case v.volume.Holds(structs.HoldDelete):
		return []structs.Remedy{confirm("Let the scratch volume be destroyed.")}
	case v.volume.Holds(structs.HoldCreate):
		return []structs.Remedy{confirm("Let it be created. If the provider has a disk of its name, that one is used.")}
	case v.volume.Holds(structs.HoldOffer):
		return []structs.Remedy{
			{Advice: "If a job has its data there, deregister the volume, and register its disk under the job's source name.", Command: v.command("volume deregister")},
			confirm("If not, let jobs use the pool again."),
		}
	}
	return []structs.Remedy{
		{Advice: fmt.Sprintf("For the other disk, stop the jobs that name the volume, deregister it, and register it with external_id = %q.", v.volume.Hold.Disk), Command: v.command("volume deregister")},
		confirm("Or go on with this one."),
	}
}

// giveUpRemedies is how to give up, or correct, a step that cannot succeed.
func (v *view) giveUpRemedies(s step) []structs.Remedy {
	switch s.kind {
	case structs.StepControllerUnpublish:
		return []structs.Remedy{
			{Advice: "Try again now.", Command: v.command("volume detach", string(s.node))},
			{Advice: "Only if the provider will never answer again, abandon the attachment.", Command: v.command("volume detach -force", string(s.node))},
		}
	case structs.StepModify:
		return []structs.Remedy{
			structs.RemedyToFillIn("Give corrected values, which are tried at once", v.command("volume modify", "KEY=VALUE")),
			{Advice: "Or withdraw the request.", Command: v.command("volume modify -withdraw")},
		}
	case structs.StepExpand, structs.StepNodeExpand:
		remedies := []structs.Remedy{structs.RemedyToFillIn("Ask for a smaller size", v.command("volume expand", "SIZE"))}
		if v.volume.Expansion != nil && v.volume.Capacity > 0 {
			remedies = append(remedies, structs.Remedy{Advice: "Or withdraw the request, by asking for the present size.", Command: v.command("volume expand", fmt.Sprint(v.volume.Capacity, "B"))})
		}
		return remedies
	case structs.StepControllerPublish:
		if s.progress.Failure != nil && v.snap.Unlocated(v.volume) {
			const advice = "If the provider has it attached to a machine that does not use it, name that by its node or by the provider's ID of it"
			return []structs.Remedy{structs.RemedyToFillIn(advice, v.command("volume detach", "NODE"))}
		}
	case structs.StepNodePublish:
		if p := v.snap.Plugin(v.plugin); p != nil && p.NodeOnly {
			return []structs.Remedy{{Advice: "Only node plugins of this driver run. If it has to attach its volumes, run its controller too, and the volume is attached by itself."}}
		}
	case structs.StepCreate:
		if v.volume.Deletion != nil {
			return []structs.Remedy{{
				Advice: fmt.Sprintf("The provider will not say whether it made a disk named %q, and without its ID none can be deleted. "+
					"If that goes on, forget the volume, and remove any disk of that name at the provider.", v.volume.DiskName()),
				Command: v.command("volume deregister -force"),
			}}
		}
		if v.volume.NameRefused() {
			return []structs.Remedy{
				{Advice: fmt.Sprintf("The provider's disk %q may hold the job's data. Register it as this volume, or ask for the size and class that it has.", v.volume.Spec.Name)},
				{Advice: "Only if that disk is gone or unwanted, have an empty one made under another name.", Command: v.command("volume confirm")},
			}
		}
		return []structs.Remedy{{Advice: "Give up on the volume. Whatever was made of it is deleted, once the provider says what that is.", Command: v.command("volume delete")}}
	case structs.StepSnapshot:
		if s.snapshot.Phase == structs.SnapshotDeleting && v.volume != nil {
			return []structs.Remedy{{Advice: "Only if the provider will never say whether it has the snapshot, forget that with the volume, and register the volume again.", Command: v.command("volume deregister -force")}}
		}
	case structs.StepDelete:
		return []structs.Remedy{{Advice: "Only if the provider will never answer again, forget the volume.", Command: v.command("volume deregister -force")}}
	}
	return nil
}

func outOfService(node structs.NodeID) structs.Remedy {
	return structs.Remedy{Advice: "If the node is down and you are sure that it is off, say so, and the wait ends.", Command: command("node out-of-service", "", string(node))}
}

func (v *view) command(words string, more ...string) string {
	return v.inNamespace(words, append([]string{v.key.ID}, more...)...)
}

// inNamespace spells a command for something else of the volume's namespace.
func (v *view) inNamespace(words string, args ...string) string {
	return command(words, v.namespaceFlag(), args...)
}

// namespaceFlag is empty only where there is no other namespace that the reader's environment could name.
func (v *view) namespaceFlag() string {
	if v.key.Namespace != structs.DefaultNamespace {
		return v.key.Namespace
	}
	for other := range v.snap.Namespaces(state.Page{}) {
		if other.Name != structs.DefaultNamespace {
			return v.key.Namespace
		}
	}
	return ""
}

func command(words, namespace string, args ...string) string {
	line := "pannier " + words
	if namespace != "" {
		line += " -namespace " + namespace
	}
	if strings.HasPrefix(args[0], "-") {
		line += " --"
	}
	for _, arg := range args {
		line += " " + shell.Quote(arg)
	}
	return line
}
