//go:build linux

package local

import (
	"context"
	"errors"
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

// A copyRequest asks the machine that has an image on a loop device to copy it, since only that
// one can freeze it and knows its cached writes. The folder is all that plugins share, so it is
// kept there, and the copy is made beside it. Whoever changes or removes it holds its lock.
// The asker holds a second lock throughout, by which others tell that it is alive.
type copyRequest struct {
	Volume string `json:"volume"`
	// Done is set once the copy is durable, or has failed with Code and Message.
	Done    bool       `json:"done,omitempty"`
	Code    codes.Code `json:"code,omitempty"`
	Message string     `json:"message,omitempty"`
}

func askerLock(id string) string { return id + "/asker" }

// askForCopy is called with the volume locked. Like a copy that is made here, it
// goes on when its caller has gone, so that a long one is there for the retry.
func (p *plugin) askForCopy(v *volume, to string) error {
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
	if err := p.copies.put(id, &copyRequest{Volume: v.ID}); err != nil {
		return err
	}
	// Time passes only while no one is copying, for which the lock is awaited.
	for range p.config.copyPatience / copyInterval {
		time.Sleep(copyInterval)
		if done, err := p.takeCopy(id, to); done || err != nil {
			return err
		}
	}
	return errUnanswered
}

func (p *plugin) takeCopy(id, to string) (done bool, err error) {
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
	if err := os.Rename(p.copies.data(id), to); errors.Is(err, unix.EXDEV) {
		return true, copyData(p.copies.data(id), to, KindImage)
	} else if err != nil {
		return true, err
	}
	return true, syncPath(filepath.Dir(to))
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
	v, err := p.volumes.get(request.Volume)
	if err != nil {
		return err
	}
	device, err := findLoop(p.volumes.data(v.ID), false)
	if device == nil {
		return err
	}
	defer device.Close()
	to := p.copies.data(id)
	if err = ignoreAbsent(os.Remove(to)); err == nil { // what a dead plugin left
		err = p.copyImage(v, device, to)
	}
	if request.Done = true; err != nil {
		failure := status.Convert(coded(err))
		request.Code, request.Message = failure.Code(), "on node "+p.config.NodeID+": "+failure.Message()
		_ = os.Remove(to) // the answer may need the room
	}
	return p.copies.put(id, request)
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
