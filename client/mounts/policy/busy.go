package policy

import "github.com/pannier-io/pannier/structs"

// busyVolumes are those that have a call in flight. The manager's lock guards them.
type busyVolumes struct {
	// awaited is true for a volume that somebody has found busy.
	awaited map[structs.VolumeKey]bool
}

// mustWait reports whether the volume is busy. If so, its release wakes the caller.
func (b busyVolumes) mustWait(volume structs.VolumeKey) bool {
	_, busy := b.awaited[volume]
	if busy {
		b.awaited[volume] = true
	}
	return busy
}

func (b busyVolumes) take(volume structs.VolumeKey) { b.awaited[volume] = false }

// release reports whether anybody waits for the volume.
func (b busyVolumes) release(volume structs.VolumeKey) (awaited bool) {
	awaited = b.awaited[volume]
	delete(b.awaited, volume)
	return awaited
}

// freeVolume is for a call that has changed nothing else. To wake every worker of the node after
// each inspection would cost an idle node the square of its mounts.
func (m *Manager) freeVolume(volume structs.VolumeKey) {
	m.monitor.Lock()
	defer m.monitor.Unlock()
	if m.busy.release(volume) {
		m.monitor.WakeLocked()
	}
}
