package state

import (
	"bytes"
	"fmt"
	"reflect"
	"runtime"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // pools empty in two
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func TestAnUnusedVolumeTakesLittleMemory(t *testing.T) {
	const count = 2000
	for limit, vary := range map[float64]func(spec *structs.VolumeSpec, i int){
		1500: func(spec *structs.VolumeSpec, _ int) { spec.Name, spec.ExternalID = spec.ID, "" },
		2100: func(spec *structs.VolumeSpec, i int) {
			spec.Class, spec.ExternalID = "fast", fmt.Sprintf("vol-%017x", uint32(i)*2654435761)
		},
	} {
		f := newFixture(t)
		f.do(&PutClass{Class: structs.VolumeClass{Name: "fast", Settings: structs.VolumeSettings{Plugin: "disks", Parameters: map[string]string{"type": "ssd"}}}})
		before := liveHeap()
		for i := range count {
			put := register("default", fmt.Sprintf("database[%d]", i))
			put.Order.Spec.Settings.Secrets = structs.Secrets{"password": "the same for all"}
			vary(&put.Order.Spec, i)
			f.do(put)
		}
		registered := (liveHeap() - before) / count
		must.NoError(t, f.store.Restore(bytes.NewReader(f.bytes())))
		restored := (liveHeap() - before) / count
		t.Logf("%.0f bytes as registered, and %.0f as restored", registered, restored)
		must.Less(t, limit, max(registered, restored))
		runtime.KeepAlive(f)
	}
}

func TestSharingChangesNothingThatIsStored(t *testing.T) {
	var variants []func() *structs.Volume
	for _, m := range []map[string]string{nil, {}, {"k": "1"}, {"k": "2"}} {
		for _, flags := range []structs.MountFlags{nil, {}, {"ro"}} {
			variants = append(variants, func() *structs.Volume {
				settings := structs.VolumeSettings{Secrets: m, MountOptions: structs.MountOptions{Flags: flags}}
				return &structs.Volume{Spec: structs.VolumeSpec{Settings: settings}, Topologies: []structs.Topology{m}, Origin: &structs.VolumeClass{Settings: settings}}
			})
		}
	}
	for _, own := range variants {
		for _, other := range variants {
			shared := own()
			shareVolume(shared, other())
			must.True(t, reflect.DeepEqual(own(), shared))
		}
	}
}
