package setup

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

// Join prepares a client or a further server, as the invitation says. It uses the token only once all else is in order.
// identify returns the identity in a client's state folder, and makes one if need be.
func Join(ctx context.Context, m Machine, invitation api.Invitation, identify func(stateDir string) (wire.Identity, error)) (Result, error) {
	found, err := m.check(invitation.Server)
	switch {
	case err != nil:
		return Result{}, err
	case found.others.Gives("region") && found.others.Region != invitation.Region:
		return Result{}, errs.Errorf(errs.Conflict, "another file in %s sets region, and the cluster's is %q", m.Dir, invitation.Region)
	case m.NoClient && !invitation.Server:
		return Result{}, errs.Errorf(errs.Invalid, "the join token is for a client, so the client cannot be off")
	case exists(m.path(authorityKeyFile)) && !invitation.Server:
		return Result{}, errs.Errorf(errs.Conflict, "%s is a server's folder, and the join token is for a client", m.Dir)
	}
	authority, err := fetchAuthority(ctx, invitation)
	if err != nil {
		return Result{}, err
	}
	if known, _ := os.ReadFile(m.path(authorityFile)); exists(m.serverDir()) && (!found.ours || !slices.Equal(known, authority)) {
		return Result{}, errs.Errorf(errs.Conflict, "%s holds the data of another cluster's server. Its jobs would not come along: if that is meant, move the folder away first", m.serverDir())
	}
	key, err := tlsutil.NewKey()
	if err == nil {
		err = m.makeFolders()
	}
	if err == nil {
		err = checkWritable(m.Dir)
	}
	var identity wire.Identity
	if err == nil && !invitation.Server {
		identity, err = identify(cmp.Or(found.others.Client.StateDir, filepath.Join(m.DataDir, "client")))
	}
	if err != nil {
		return Result{}, err
	}
	reply, err := apply(ctx, invitation, authority, api.JoinRequest{
		Secret: invitation.Secret, PublicKey: key.Public, IPs: []string{m.Bind.String()}, NodeID: string(identity.Node), NodeSecret: identity.Secret,
	})
	if err != nil {
		return Result{}, err
	}
	slices.Sort(reply.Servers)
	m.Datacenter = cmp.Or(m.Datacenter, reply.Datacenter)
	return m.write(
		clusterSettings{Region: invitation.Region, Servers: reply.Servers, MinQuorum: reply.MinQuorum},
		tlsutil.Pair{Certificate: authority, Key: []byte(reply.AuthorityKey)},
		tlsutil.Pair{Certificate: []byte(reply.Certificate), Key: key.Private})
}

func checkWritable(dir string) error {
	probe, err := os.MkdirTemp(dir, ".probe")
	if err != nil {
		return err
	}
	return os.Remove(probe)
}

// fetchAuthority sends no secret, so it need not know whom it talks to: the pin decides.
func fetchAuthority(ctx context.Context, invitation api.Invitation) ([]byte, error) {
	client, err := api.NewClient(api.Config{Address: invitation.Address, TLS: api.TLSConfig{SkipVerify: true}})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	offered, err := client.Authority(ctx)
	if err != nil {
		return nil, err
	}
	var pin tlsutil.Pin
	copy(pin[:], invitation.Pin)
	authority := pin.Find([]byte(offered.Certificate))
	if authority == nil {
		return nil, errs.Errorf(errs.Denied, "what answers at %s is not the cluster that made the join token", invitation.Address)
	}
	return authority, nil
}

// apply shows the token only to a server of the pinned authority.
func apply(ctx context.Context, invitation api.Invitation, authority []byte, request api.JoinRequest) (api.JoinReply, error) {
	trust := api.TLSConfig{CAText: string(authority), ServerName: tlsutil.RoleServer.Name(invitation.Region)}
	client, err := api.NewClient(api.Config{Address: invitation.Address, TLS: trust})
	if err != nil {
		return api.JoinReply{}, err
	}
	defer client.Close()
	return client.Join(ctx, request)
}
