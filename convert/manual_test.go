package convert

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/parse/jobspec"
	"github.com/pannier-io/pannier/parse/volumespec"
)

// examples returns the HCL examples on a page of the manual that hold the text.
func examples(t *testing.T, page, holding string) [][]byte {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "docs", page))
	must.NoError(t, err)
	var found [][]byte
	for _, match := range regexp.MustCompile("(?s)```hcl\n(.*?)```").FindAllSubmatch(text, -1) {
		if strings.Contains(string(match[1]), holding) {
			found = append(found, match[1])
		}
	}
	must.SliceNotEmpty(t, found)
	return found
}

func TestJobsInTheManualAreValid(t *testing.T) {
	for _, src := range slices.Concat(examples(t, "jobs.md", `job "`), examples(t, "services.md", `job "`), examples(t, "templates.md", `job "`)) {
		given, err := jobspec.Parse("jobs.md", src, jobspec.Options{})
		must.NoError(t, err)
		_, warnings, err := Job(given)
		must.NoError(t, err)
		must.SliceEmpty(t, warnings)
	}
}

func TestSpecsInTheManualAreValid(t *testing.T) {
	for _, src := range append(examples(t, "volume-spec.md", "capability"), []byte(volumespec.ExampleHCL)) {
		given, _, err := volumespec.Parse("volume-spec.md", src)
		must.NoError(t, err)
		_, err = VolumeSpec(given)
		must.NoError(t, err)
	}
	for _, src := range examples(t, "volume-spec.md", "default") {
		given, err := volumespec.ParseClass("volume-spec.md", src)
		must.NoError(t, err)
		_, err = VolumeClass(given)
		must.NoError(t, err)
	}
}

func TestAgentFilesInTheManualLoad(t *testing.T) {
	for _, src := range examples(t, "agent-configuration.md", "data_dir") {
		path := filepath.Join(t.TempDir(), "agent.hcl")
		must.NoError(t, os.WriteFile(path, src, 0o600))
		_, warnings, err := agentconfig.Load(agentconfig.Default(), path)
		must.NoError(t, err)
		must.SliceEmpty(t, warnings)
	}
}
