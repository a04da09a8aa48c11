package client

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/wire"
)

func TestAStoredIdentityFileKeepsOpening(t *testing.T) {
	dir := t.TempDir()
	must.NoError(t, os.WriteFile(filepath.Join(dir, "identity.json"), []byte(`{"NodeID":"n","Secret":"s","Checksum":3783277340}`), 0o600))
	identity, err := readIdentityFile(dir)
	must.NoError(t, err)
	must.Eq(t, wire.Identity{Node: "n", Secret: "s"}, identity)
}
