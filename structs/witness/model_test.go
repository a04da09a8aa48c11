package witness

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/testenv"
)

const model = "lease.pml"

func TestModelHasOneWriter(t *testing.T) {
	t.Parallel()
	var defines []string
	if os.Getenv("PANNIER_MODEL_TOGETHER") != "" {
		defines = []string{"-DTOGETHER"}
	}
	report := checkModel(t, []string{"-O2"}, defines...)
	t.Log(report)
	must.StrContains(t, report, "errors: 0")
	for _, cutShort := range []string{"Search not completed", "max search depth too small"} {
		must.StrNotContains(t, report, cutShort)
	}
}

func TestModelFailsWithoutEachRule(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(model)
	must.NoError(t, err)
	var rules []string
	for _, use := range regexp.MustCompile(`KEEPS\(([A-Z_]+)\)`).FindAllStringSubmatch(string(text), -1) {
		rules = append(rules, use[1])
	}
	must.SliceNotEmpty(t, rules)
	for _, rule := range slices.Compact(slices.Sorted(slices.Values(rules))) {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			// Each fault is a few steps deep, so a search by breadth ends sooner.
			must.StrContains(t, checkModel(t, []string{"-DBFS"}, "-DWITHOUT="+rule), "pan:1: assertion violated")
		})
	}
}

// checkModel has spin write a verifier, and returns what that prints.
func checkModel(t *testing.T, flags []string, defines ...string) string {
	spin, compiler, dir := testenv.RequireProgram(t, "spin"), testenv.RequireProgram(t, "gcc"), t.TempDir()
	source, err := filepath.Abs(model)
	must.NoError(t, err)
	run := func(program string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		must.NoError(t, err, must.Sprintf("%s: %s", program, output))
		return string(output)
	}
	run(spin, append(defines, "-a", source)...)
	run(compiler, append(flags, "-w", "-DSAFETY", "-DNOREDUCE", "-DMEMLIM=4096", "-o", "pan", "pan.c")...)
	return run("./pan", "-n", "-w23", "-m100000")
}
