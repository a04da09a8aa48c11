package setup

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

const securingGuide = `"Secure an open cluster" in docs/operations.md has the steps`

// folder is what a machine's folder holds already. An agent reads all of its files.
type folder struct {
	dir string
	// old is from the agent's file, which is to be replaced, and others from the files that stay.
	old, others *agentconfig.Config
	// ours is true if this package wrote the agent's file.
	ours bool
}

func readFolder(dir string) (folder, error) {
	f, path := folder{dir: dir, old: agentconfig.Default(), others: agentconfig.Default()}, filepath.Join(dir, agentFile)
	files, err := agentconfig.FilesAt(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	if err == nil {
		_, _, err = agentconfig.Load(f.others, slices.DeleteFunc(files, func(file string) bool { return file == path })...)
	}
	if err != nil || !exists(path) {
		return f, err
	}
	text, err := os.ReadFile(path)
	if err == nil {
		_, _, err = agentconfig.Load(f.old, path)
	}
	if f.ours = bytes.HasPrefix(text, []byte(fileHeader)); err == nil && !f.ours && !f.ofLoneServer() {
		err = errs.Errorf(errs.Conflict, "%s is the file of an agent that is in a cluster already: %s", path, securingGuide)
	}
	return f, err
}

// ofLoneServer reports whether the agent's file is that of a machine on its own, as the package has it.
func (f folder) ofLoneServer() bool {
	return f.old.Server.BootstrapExpect == 1 && !slices.ContainsFunc([]string{"bind_addr", "addresses", "server.server_join", "server.retry_join", "server.start_join"}, f.old.Gives)
}

func nameOf(c *agentconfig.Config) string       { return c.Name }
func datacenterOf(c *agentconfig.Config) string { return c.Datacenter }
func diskDirOf(c *agentconfig.Config) string    { return c.Client.Disk.Dir }
func dataDirOf(c *agentconfig.Config) string    { return c.DataDir }

// given returns the value that the files give a key, or "".
func (f folder) given(key string, of func(*agentconfig.Config) string) string {
	for _, config := range []*agentconfig.Config{f.others, f.old} {
		if config.Gives(key) {
			return of(config)
		}
	}
	return ""
}

// checkRoomFor refuses files that would undo the new one, or be undone by it.
func (f folder) checkRoomFor(m *Machine, server bool) error {
	o := f.others
	differs := func(wanted, has string) bool { return wanted != "" && wanted != has }
	for _, c := range []struct {
		key     string
		clashes bool
	}{
		{"name", differs(m.Name, o.Name)}, {"datacenter", differs(m.Datacenter, o.Datacenter)}, {"data_dir", differs(m.DataDir, o.DataDir)},
		{"bind_addr", differs(m.Bind.String(), o.BindAddr)},
		{"server.enabled", o.Server.Enabled != server}, {"client.enabled", o.Client.Enabled == m.NoClient}, {"server.bootstrap_expect", true},
		{"acl.enabled", !o.ACL.Enabled}, {"tls.http", !o.TLS.HTTP}, {"tls.rpc", !o.TLS.RPC},
		{"tls.ca_file", true}, {"tls.ca_key_file", true}, {"tls.cert_file", true}, {"tls.key_file", true},
	} {
		if c.clashes && o.Gives(c.key) {
			return errs.Errorf(errs.Conflict, "another file in %s sets %s, which is for this command to decide: remove the key", f.dir, c.key)
		}
	}
	return nil
}
