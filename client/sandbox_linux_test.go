package client

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs/workload"
)

func TestASandboxedTaskInheritsOnlyWhatIsAllowed(t *testing.T) {
	w := newWorld(t)
	w.config.Inheritance.Deny = []string{"PATH"}
	w.config.Inheritance.Allow = []string{"PWD"} // go test sets it
	w.startAgent()
	w.place(service("one"))
	env := w.run("one/main").spec.Env
	must.Eq(t, os.Getenv("PWD"), env["PWD"])
	must.MapNotContainsKeys(t, env, []string{"PATH", "HOME"})
}

func TestSecretsOutlastTheAgentButNotTheAllocation(t *testing.T) {
	w := newWorld(t)
	w.startAgent()
	alloc := service("one")
	mainOf(alloc).Resources.SecretsMB = new(int64(3))
	w.place(alloc)
	secrets := w.run("one/main").spec.Dirs.Secrets
	w.awaitStatus("one", workload.AllocRunning)
	must.NoError(t, os.WriteFile(filepath.Join(secrets, "key"), nil, 0o600))
	w.stopAgent()
	w.startAgent()
	must.FileExists(t, filepath.Join(secrets, "key"))
	if testenv.IsRoot() {
		mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(w.config.AllocDir))
		must.NoError(t, err)
		must.Len(t, 1, mounts)
		must.StrContains(t, mounts[0].VFSOptions, "size=3072k")
	}
	w.stop("one")
	awaitGone(t, secrets)

	// As if the agent had been killed just before it removed them.
	w.stopAgent()
	must.NoError(t, os.Mkdir(secrets, 0o700))
	w.startAgent()
	awaitGone(t, secrets)
}
