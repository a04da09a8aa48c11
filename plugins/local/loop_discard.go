//go:build linux

package local

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	blockDevices = "/sys/block"
	backingFile  = "loop/backing_file"
	discardLimit = "queue/discard_max_bytes"
)

// A loopName, such as loop0, reaches a device through /sys, which does not hold it open.
type loopName string

func loopNames() (names []loopName) {
	paths, _ := filepath.Glob(blockDevices + "/loop[0-9]*")
	for _, path := range paths {
		names = append(names, loopName(filepath.Base(path)))
	}
	return names
}

func (n loopName) path() string { return "/dev/" + string(n) }

// read returns nothing if the device has no such attribute.
func (n loopName) read(attribute string) string {
	text, _ := os.ReadFile(filepath.Join(blockDevices, string(n), attribute))
	return strings.TrimSpace(string(text))
}

func (l *loop) name() loopName { return loopName(filepath.Base(l.Name())) }

// refuseDiscards makes trims of the device fail, if /sys can be written. Linux keeps that setting for the
// device's next user, and may not let it be taken back. So the device no longer comes free by itself.
func (l *loop) refuseDiscards() error {
	_ = os.WriteFile(filepath.Join(blockDevices, string(l.name()), discardLimit), []byte("0"), 0)
	if !l.name().refusesDiscards() {
		return nil
	}
	return l.keep()
}

func (n loopName) refusesDiscards() bool {
	return n.read(discardLimit) == "0" && n.read("queue/discard_max_hw_bytes") != "0"
}

// isSpent reports whether a free device still refuses discards.
func (n loopName) isSpent() bool { return n.read(backingFile) == "" && n.refusesDiscards() }

// retire frees and renews a device that refuses discards, unless something is mounted from it.
func (n loopName) retire() error {
	device, err := os.OpenFile(n.path(), os.O_RDONLY|os.O_EXCL, 0)
	if errors.Is(err, unix.EBUSY) {
		return nil
	} else if err != nil {
		return err
	}
	if n.refusesDiscards() { // else another plugin has renewed it, and it may be anyone's
		err = (&loop{File: device}).release()
	}
	if err := errors.Join(err, device.Close()); err != nil {
		return err
	}
	// Others, such as udev, open a device for a moment.
	for attempt := 0; attempt < 100 && n.refusesDiscards(); attempt++ {
		if !n.isSpent() || !n.renew() {
			time.Sleep(10 * time.Millisecond)
		}
	}
	return nil
}

// renew replaces the device by a new one. The kernel refuses if it has come into use.
func (n loopName) renew() (done bool) {
	number, err := strconv.Atoi(strings.TrimPrefix(string(n), "loop"))
	if err != nil {
		return false
	}
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer control.Close()
	if unix.IoctlSetInt(int(control.Fd()), unix.LOOP_CTL_REMOVE, number) != nil {
		return false
	}
	_ = unix.IoctlSetInt(int(control.Fd()), unix.LOOP_CTL_ADD, number) // else it is added when one is needed
	return true
}

// image returns the ID of the volume that the device seems to hold, if any.
// The start of the path depends on the mount namespace of whoever set the device up.
func (n loopName) image() (id string, deleted bool) {
	path, deleted := strings.CutSuffix(n.read(backingFile), " (deleted)")
	folder, isData := strings.CutSuffix(path, "/data")
	if id = filepath.Base(folder); !isData || !validID.MatchString(id) {
		return "", false
	}
	return id, deleted
}

// renewStrayLoops sees to the devices that refuse discards and belong to no volume.
func renewStrayLoops() {
	for _, name := range loopNames() {
		if name.isSpent() {
			name.renew()
		} else if _, deleted := name.image(); deleted && name.refusesDiscards() {
			_ = name.retire() // the next look tries again
		}
	}
}
