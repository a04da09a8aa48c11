//go:build linux

package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// copyInterval is how often a plugin looks for requests, and for answers.
const copyInterval = 200 * time.Millisecond

var errUnanswered = errors.New("no plugin there offers to copy it: start or upgrade that machine's plugin")

// A copyRequest asks the machine that has images on loop devices to copy them, since only that
// one can freeze them and knows their cached writes. The folder is all that plugins share, so it is
// kept there, and the copies are made beside it. Whoever changes or removes it holds its lock.
// The asker holds a second lock throughout, by which others tell that it is alive.
type copyRequest struct {
	// Volume is empty if there are Several, so that a plugin which knows only of one does not answer.
	Volume  string   `json:"volume"`
	Several []string `json:"several,omitempty"`
	Mode    copyMode `json:"mode,omitempty"`
	// Done is set once the copy is durable, or has failed with Code and Message.
	Done    bool       `json:"done,omitempty"`
	Code    codes.Code `json:"code,omitempty"`
	Message string     `json:"message,omitempty"`
}

func (r *copyRequest) volumes() []string {
	if r.Volume != "" {
		return []string{r.Volume}
	}
	return r.Several
}

// copyPath is where the copy of a request's volume at the index is made.
func (p *plugin) copyPath(id string, index int) string {
	if index == 0 {
		return p.copies.data(id)
	}
	return fmt.Sprint(p.copies.data(id), ".", index)
}

func askerLock(id string) string { return id + "/asker" }

// askForCopy is called with the volumes locked. Like a copy that is made here, it
// goes on when its caller has gone, so that a long one is there for the retry.
func (p *plugin) askForCopy(mode copyMode, jobs []copyJob) error {
	id := idFor(uuid.NewString())
	unlock, err := p.copies.tryLock(askerLock(id))
	if err != nil {
		return err
	}
	defer p.dropAbandonedCopy(id)
	defer unlock()
	if err := os.Mkdir(p.copies.folder(id), 0o700); err != nil {
		return err
	}
	request := &copyRequest{Mode: mode}
	for i, job := range jobs {
		request.Several = append(request.Several, job.ID)
		_ = os.Rename(job.to, p.copyPath(id, i)) // a draft, if there is one
	}
	if len(jobs) == 1 {
		request.Volume, request.Several = jobs[0].ID, nil
	}
	if err := p.copies.put(id, request); err != nil {
		return err
	}
	// Time passes only while no one is copying, for which the lock is awaited.
	for range p.config.copyPatience / copyInterval {
		time.Sleep(copyInterval)
		if done, err := p.takeCopies(id, jobs); done || err != nil {
			return err
		}
	}
	return errUnanswered
}

func (p *plugin) takeCopies(id string, jobs []copyJob) (done bool, err error) {
	unlock, err := p.copies.lock(context.Background(), id)
	if err != nil {
		return false, err
	}
	defer unlock()
	request, err := p.readCopyRequest(id)
	switch {
	case err != nil || !request.Done:
		return false, err
	case request.Code != codes.OK:
		return true, status.Error(request.Code, request.Message)
	}
	for i, job := range jobs {
		if err := moveImage(p.copyPath(id, i), job.to); err != nil {
			return true, err
		}
	}
	return true, nil
}

func moveImage(from, to string) error {
	if err := os.Rename(from, to); errors.Is(err, unix.EXDEV) {
		return cmp.Or(ignoreAbsent(os.Remove(to)), copyData(from, to, KindImage))
	} else if err != nil {
		return err
	}
	return syncPath(filepath.Dir(to))
}

func (p *plugin) readCopyRequest(id string) (*copyRequest, error) {
	// Opening the directory makes NFS forget what it knew of the files in it.
	if dir, err := os.Open(p.copies.folder(id)); err == nil {
		_ = dir.Close()
	}
	return p.copies.get(id)
}

// answerCopies starts on each request for an image that this machine has, and removes those that no one waits for.
func (p *plugin) answerCopies(ctx context.Context, running *sync.WaitGroup) {
	ids, _ := p.copies.ids() // Probe tells of a folder that cannot be read
	if len(ids) == 0 || p.folder.check(ctx) != nil {
		return
	}
	for _, id := range ids {
		if p.dropAbandonedCopy(id) {
			continue
		}
		unlock, err := p.copies.tryLock(id)
		if err != nil {
			continue
		}
		running.Go(func() {
			defer unlock()
			if err := p.answerCopy(id); err != nil && !isNotFound(err) {
				p.config.Logger.Warn("cannot answer another machine's request for a copy", "error", err)
			}
		})
	}
}

func (p *plugin) answerCopy(id string) error {
	request, err := p.readCopyRequest(id)
	if err != nil || request.Done {
		return err
	}
	var jobs []copyJob
	var lacking string
	for i, volumeID := range request.volumes() {
		job := copyJob{to: p.copyPath(id, i)}
		if job.volume, err = p.volumes.get(volumeID); err != nil {
			return err
		}
		if job.device, err = findLoop(p.volumes.data(job.ID), false); err != nil {
			return err
		} else if job.device == nil {
			lacking = job.ID
			continue
		}
		defer job.device.Close()
		jobs = append(jobs, job)
	}
	switch {
	case len(jobs) == 0:
		return nil
	case lacking != "":
		err = errApart(jobs[0].ID, lacking)
	case request.Mode != finalCopy:
		err = cmp.Or(removeCopies(jobs), p.copyImages(request.Mode, jobs)) // a dead plugin may have left some
	default:
		err = p.copyImages(request.Mode, jobs)
	}
	if request.Done = true; err != nil {
		failure := status.Convert(coded(err))
		request.Code, request.Message = failure.Code(), "on node "+p.config.NodeID+": "+failure.Message()
		_ = removeCopies(jobs) // the answer may need the room
	}
	return p.copies.put(id, request)
}

func removeCopies(jobs []copyJob) error {
	return atOnce(jobs, func(job copyJob) error { return ignoreAbsent(os.Remove(job.to)) })
}

// dropAbandonedCopy removes a request whose asker has gone, unless it is being worked on.
func (p *plugin) dropAbandonedCopy(id string) (abandoned bool) {
	unlockAsker, err := p.copies.tryLock(askerLock(id))
	if err != nil {
		return false
	}
	defer unlockAsker()
	if unlock, err := p.copies.tryLock(id); err == nil {
		defer unlock()
		_ = p.copies.remove(id) // the next look tries again
	}
	return true
}
