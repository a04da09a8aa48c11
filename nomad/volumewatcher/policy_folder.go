package volumewatcher

import (
	"fmt"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// roomInterval is how often an expansion looks whether room has been made. That touches nothing of its volume.
const roomInterval = 5 * time.Second

func (v *view) folderOf(s step) structs.FolderID {
	if s.snapshot != nil {
		return v.snap.FolderOfSnapshot(s.snapshot)
	}
	return v.volume.Folder()
}

// inFolder gives a step of the nodes' own disks to the node that has its folder. No other can stand in for that one.
func (v *view) inFolder(s step) step {
	home := v.snap.FolderController(v.folderOf(s))
	if !v.snap.InstanceHealthy(home) {
		return s.held(holdFolder)
	}
	if intent := v.snap.Intent(v.key); intent != nil && intent.Instance != home.Node && !v.snap.InstanceGone(v.plugin, intent.Instance) && v.now.Before(intent.Deadline) {
		s.awaited, s.notBefore = v.snap.Node(intent.Instance), intent.Deadline
		return s.held(holdEarlierCall)
	}
	return v.on(s, home)
}

func (v *view) folderRemedies(s step) []structs.Remedy {
	remedies := []structs.Remedy{{Advice: "Bring the node and its folder back; the step then goes on by itself."}}
	if v.volume == nil || s.snapshot != nil {
		return remedies
	}
	if !v.volume.MayExist() {
		return append(remedies, structs.Remedy{Advice: "Nothing has been made there. Give up on it, and a job has it made elsewhere.", Command: v.command("volume delete")})
	}
	if backup := v.snap.LastRepositoryBackup(v.key); backup != nil {
		remedies = append(remedies, structs.Remedy{
			Advice:  fmt.Sprintf("Or go back to the last backup, which is %s old. What was written since stays on that disk.", v.age(backup)),
			Command: v.inNamespace("backup restore", backup.Key.ID),
		})
	}
	advice := "Only if the disk is gone for good, purge its node and forget the volume. A job that provisions it then starts empty"
	if v.volume.Swapped().Count > 0 {
		advice += ", once you have run `" + v.command("volume confirm") + "`"
	}
	return append(remedies, structs.Remedy{Advice: advice + ".", Command: v.command("volume deregister -force")})
}

func (v *view) age(backup *structs.Backup) time.Duration {
	return max(v.now.Sub(backup.Manifest.At), 0).Round(time.Second)
}

// outOfReach is for the summary, if the volume is on a node's disk that cannot be reached.
func (v *view) outOfReach() string {
	folder := v.snap.FolderOfVolume(v.volume)
	if folder == "" || !v.volume.MayExist() || v.snap.FolderTrouble(folder) == "" {
		return ""
	}
	text := fmt.Sprintf(" Its only copy is on %s. It waits for that disk, and no empty one takes its place.", v.snap.FolderTrouble(folder))
	switch backup := v.snap.LastRepositoryBackup(v.key); {
	case v.snap.LastGoodBackup(v.key) == nil:
		return text + " It has no backup."
	case backup == nil:
		return text + " Its last backup is a snapshot on the same disk."
	default:
		return fmt.Sprintf("%s Its last backup is %s old: `%s`.", text, v.age(backup), v.inNamespace("backup restore", backup.Key.ID))
	}
}
