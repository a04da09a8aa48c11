package auth

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/google/uuid"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// firstTokenFile, in a server's folder, holds the hash of a management token's secret until the cluster has that token.
const firstTokenFile = "first-token"

// LeaveFirstToken has the server of the folder found a cluster, unless it is in one, and take the secret for a management token.
// The request is used once and goes with the folder, so a server that loses its data founds no second cluster.
func LeaveFirstToken(dataDir, secret string) error {
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dataDir, firstTokenFile), []byte(structs.HashSecret(secret)+"\n"), 0o600)
}

// OnlyFirstToken reports whether the folder holds such a request and nothing else, so no server has run on it.
func OnlyFirstToken(dataDir string) bool {
	entries, _ := os.ReadDir(dataDir) // one that cannot be read may hold anything
	return len(entries) == 1 && entries[0].Name() == firstTokenFile
}

// HasFirstToken reports whether such a request waits in the folder, which is "" for a server with none.
func HasFirstToken(dataDir string) bool {
	_, err := os.Stat(filepath.Join(dataDir, firstTokenFile))
	return dataDir != "" && !errors.Is(err, fs.ErrNotExist)
}

var errFirstTokenWaits = errs.Errorf(errs.Conflict, "the first token is the one that `pannier cluster init` wrote to admin.env")

// TakeFirstToken must come before the term serves a request, which could otherwise find that token unknown.
// A server that is not alone has joined a cluster that was there before, whose tokens stay as they are.
func (s *Service) TakeFirstToken(term leader.Term, alone bool) error {
	if !HasFirstToken(s.dataDir) {
		return nil
	}
	path := filepath.Join(s.dataDir, firstTokenFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	token := bootstrapToken()
	token.AccessorID, token.SecretHash = uuid.NewString(), strings.TrimSpace(string(text))
	if snap := term.Snapshot(); snap.TokenByHash(token.SecretHash) == nil && (alone || snap.ACLBootstrap() == 0) {
		if _, err := term.Commit(term.Context(), &state.PutToken{Token: token, Bootstrap: true, ResetIndex: snap.ACLBootstrap()}); err != nil {
			return err
		}
	}
	return os.Remove(path)
}
