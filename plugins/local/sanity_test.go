//go:build linux

package local

import (
	"path/filepath"
	"testing"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"

	"github.com/pannier-io/pannier/internal/testenv"
)

// Ginkgo runs once in a process, so all the variants are one test.
func TestCSISanity(t *testing.T) {
	testenv.RequireMounts(t)
	variant := func(name, accessType string, config Config) {
		dir := testenv.ShortDir(t)
		config.Dir, config.Endpoint = filepath.Join(dir, "folder"), filepath.Join(dir, "csi.sock")
		serve(t, config)

		suite := sanity.NewTestConfig()
		suite.Address = "unix://" + config.Endpoint
		suite.TargetPath, suite.StagingPath = filepath.Join(dir, "target"), filepath.Join(dir, "staging")
		suite.TestVolumeSize, suite.TestVolumeExpandSize = 8*mib, 16*mib
		if config.Kind == KindImage && accessType == "mount" && !canGrowMountedExt4() {
			testenv.RequireProgram(t, "mkfs.xfs")
			suite.TestVolumeSize, suite.TestVolumeExpandSize = xfs.smallest(), 2*xfs.smallest()
		}
		suite.TestVolumeAccessType = accessType
		suite.TestVolumeMutableParameters = map[string]string{"description": "sane"}
		suite.TestNodeVolumeAttachLimit = config.MaxVolumes > 0
		suite.IdempotentCount = 2
		ginkgo.Describe(name, func() { t.Cleanup(sanity.GinkgoTest(&suite).Finalize) })
	}
	variant("directories", "mount", Config{Kind: KindDirectory, MaxVolumes: 3, Topology: map[string]string{"zone": "a"}})
	if t.Run("loop devices exist", func(t *testing.T) { testenv.RequireLoopDevices(t) }) && haveLoopDevices() && testenv.IsRoot() {
		variant("images", "mount", Config{Kind: KindImage})
		variant("block devices", "block", Config{Kind: KindImage})
	}
	gomega.RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, "csi-sanity")
}
