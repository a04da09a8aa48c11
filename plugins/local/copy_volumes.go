//go:build linux

package local

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// A copyMode says what a copy is for. The names are stored in requests.
type copyMode string

const (
	// wholeCopy starts from nothing, and is of one instant if the volume can be held still.
	wholeCopy copyMode = ""
	// draftCopy holds nothing still.
	draftCopy copyMode = "draft"
	// finalCopy brings a draft up to date, while the volume's tasks are paused.
	finalCopy copyMode = "final"
)

// A copyJob is one volume to copy, whose lock is held.
type copyJob struct {
	*volume
	to string
	// draft is the data of one that a finalCopy may use up, or empty.
	draft string
	// device is set once an image is known to be this machine's.
	device *loop
}

func (p *plugin) copyVolume(v *volume, to string) error {
	return p.copyVolumes(wholeCopy, []copyJob{{volume: v, to: to}})
}

// copyVolumes copies all the mounted images among the volumes at one instant, on the machine that has them.
func (p *plugin) copyVolumes(mode copyMode, jobs []copyJob) error {
	var images []copyJob
	for _, job := range jobs {
		if job.Kind == KindImage {
			images = append(images, job.onDraft())
		} else if err := p.copyDirectory(mode, job); err != nil {
			return err
		}
	}
	elsewhere, err := p.copyOwnImages(mode, images)
	if err != nil || len(elsewhere) == 0 {
		return err
	}
	if err := p.askForCopy(mode, elsewhere); !errors.Is(err, errUnanswered) {
		return err
	}
	// The other machine may have let go meanwhile.
	if elsewhere, err = p.copyOwnImages(mode, elsewhere); err == nil && len(elsewhere) > 0 {
		return refuse("volume %s is in use on another machine, and %v", elsewhere[0].ID, errUnanswered)
	}
	return err
}

func (p *plugin) copyDirectory(mode copyMode, job copyJob) error {
	from := p.volumes.data(job.ID)
	switch {
	case job.Subvolume:
		return snapshotSubvolume(from, job.to, within(job.to, p.snapshots.dir))
	case mode == draftCopy:
		return draftTree(from, job.to, p.config.settleTime)
	case job.draft != "":
		return finishTree(from, job.to, job.draft)
	}
	return copyTree(from, job.to)
}

// onDraft moves an image's draft into the place of its copy. Without it the copy only takes longer.
func (j copyJob) onDraft() copyJob {
	if j.draft != "" {
		_ = unix.Rename(j.draft, j.to)
	}
	return j
}

// copyOwnImages returns the jobs for images that other machines have.
func (p *plugin) copyOwnImages(mode copyMode, jobs []copyJob) (elsewhere []copyJob, err error) {
	var here []copyJob
	for _, job := range jobs {
		job.device, err = claimLoop(p.volumes.data(job.ID), job.SectorBytes)
		if _, away := errors.AsType[elsewhereError](err); away {
			elsewhere = append(elsewhere, job)
			continue
		} else if err != nil {
			return nil, err
		}
		defer job.device.Close()
		here = append(here, job)
	}
	if i := slices.IndexFunc(here, func(j copyJob) bool { return !j.device.isNew }); i >= 0 && len(elsewhere) > 0 {
		return nil, errApart(here[i].ID, elsewhere[0].ID)
	}
	return elsewhere, p.copyImages(mode, here)
}

func errApart(one, other string) error {
	return refuse("volumes %s and %s are in use on different machines, so they cannot be copied at one instant", one, other)
}
