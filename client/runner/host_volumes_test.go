package runner

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func TestExclusiveWriterWaitsForAnyWriterOfItsFolder(t *testing.T) {
	dir := t.TempDir()
	must.NoError(t, os.MkdirAll(filepath.Join(dir, "data", "inner"), 0o755))
	must.NoError(t, os.Mkdir(filepath.Join(dir, "other"), 0o755))
	must.NoError(t, os.Symlink("data/inner", filepath.Join(dir, "link")))
	node := &structs.Node{Info: structs.NodeInfo{HostVolumes: map[string]structs.HostVolume{}}}
	for _, name := range []string{"data", "link", "other"} {
		node.Info.HostVolumes[name] = structs.HostVolume{Path: filepath.Join(dir, name)}
	}
	writer := func(id structs.AllocID, source string, mode structs.AccessMode) *Runner {
		group := &workload.Group{Volumes: []*workload.VolumeRequest{{Type: workload.VolumeHost, Source: source, Capability: structs.Capability{AccessMode: mode}}}}
		alloc := &workload.Allocation{ID: id, Job: &workload.Job{Groups: []*workload.Group{group}}}
		return &Runner{host: &Host{Node: func() *structs.Node { return node }}, alloc: alloc}
	}
	first := writer("1", "data", structs.SingleNodeWriter)
	must.True(t, writer("2", "link", "").Follows(first))
	must.False(t, first.Follows(writer("2", "link", "")))
	must.False(t, writer("2", "other", structs.SingleNodeWriter).Follows(first))
	must.False(t, writer("2", "link", "").Follows(writer("1", "data", "")))
}
