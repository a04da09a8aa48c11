package command

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

var volumeImport = &spec{
	name:    "volume import",
	args:    "[ID-PREFIX]",
	summary: "Register the volumes of a Nomad cluster, or of another Pannier",
	about: `It only reads from the other cluster, and moves no data. The plugins must already run here under the same
		IDs; missing namespaces are made. A volume that is in use there is passed over, since neither cluster
		can see the other's writers.

		No cluster gives out its secrets or mount flags. The table says which must be given again.`,
	examples: []string{
		"volume import -from https://nomad.example.com:4646 -dry-run",
		"volume import -from https://nomad.example.com:4646 -plugin ceph -secret userID=admin -secret userKey=AQD9",
	},
	setup: func(f *flags) action {
		var i importer
		out, from := f.output(), f.source()
		f.StringVar(&i.filter.PluginID, "plugin", "", "Import only the volumes of `PLUGIN`.")
		f.BoolVar(&i.dryRun, "dry-run", false, "Say what would be done, and change nothing.")
		f.BoolVar(&i.inUse, "in-use", false, "Also import volumes that are in use there. Keeping to one writer is then up to you.")
		f.BoolVar(&i.update, "update", false, "Also register those that are here already, replacing their secrets and mount flags.")
		secrets := f.pairs("secret", "Give each volume the secret `KEY=VALUE`.")
		mountFlags := f.list("mount-flag", "Give the mount `FLAG` to each volume that had any.")
		return func(c *call, args []string) (err error) {
			if from.Address == "" {
				return usagef("-from is required")
			}
			if i.secrets, err = secrets.toMap("-secret"); err != nil {
				return err
			}
			from.Token = cmp.Or(from.Token, c.env.lookup("PANNIER_FROM_TOKEN"))
			there := *c
			if err := there.connect(*from); err != nil {
				return err
			}
			defer there.api.Close()
			i.here, i.there, i.mountFlags = c, &there, *mountFlags
			return i.run(strings.Join(args, ""), out)
		}
	},
}

// source declares how to reach the other cluster. It shares no setting with
// this one, so that neither is shown the other's token.
func (f *flags) source() *api.Config {
	var from api.Config
	f.StringVar(&from.Address, "from", "", "Read from the cluster at `URL`. Required.")
	f.StringVar(&from.Namespace, "from-namespace", api.AllNamespaces, "Read only the namespace `NAME`.")
	f.StringVar(&from.Token, "from-token", "", "Use the ACL token with this `SECRET` there. ($PANNIER_FROM_TOKEN)")
	f.StringVar(&from.TLS.CACert, "from-ca-cert", "", "Trust the authority in `FILE` there.")
	f.StringVar(&from.TLS.ClientCert, "from-client-cert", "", "Show the certificate in `FILE` there.")
	f.StringVar(&from.TLS.ClientKey, "from-client-key", "", "Read its key from `FILE`.")
	f.StringVar(&from.TLS.ServerName, "from-tls-server-name", "", "Expect `NAME` in the certificate there.")
	return &from
}

type importer struct {
	here, there           *call
	filter                api.VolumeFilter
	dryRun, inUse, update bool
	secrets               map[string]string
	mountFlags            []string
}

// imported is what became of one volume.
type imported struct {
	ID, Namespace, PluginID, ExternalID string
	Result                              string
	// Failed is true if the volume should be here and is not.
	Failed bool
	// GiveAgain lists what could not be read from the other cluster.
	GiveAgain []string
}

func (i *importer) run(prefix string, out *output) error {
	stubs, err := all(i.there, i.there.volumes(i.filter), api.Query{Prefix: prefix})
	if err != nil {
		// The usual advice is about this cluster's settings, so the cause is flattened.
		return fmt.Errorf("listing the volumes at %s: %s", i.there.api.Address(), err.Error())
	}
	results := i.importAll(stubs)
	t, failed, lacking := newTable("ID", "Namespace", "Plugin ID", "Give Again", "Result"), 0, false
	for _, r := range results {
		t.add(r.ID, r.Namespace, r.PluginID, strings.Join(r.GiveAgain, ", "), r.Result)
		lacking = lacking || len(r.GiveAgain) > 0
		if r.Failed {
			failed++
		}
	}
	err = out.print(i.here, results, func() {
		i.here.table(t, "The other cluster has no such volumes")
		if lacking {
			i.here.say("")
			i.here.say("To give those, import again with -update, -plugin or ID-PREFIX, and -secret or -mount-flag.")
		}
	})
	if failed > 0 {
		return fmt.Errorf("%d of %s cannot be imported", failed, count(len(results), "volume"))
	}
	return err
}

func (i *importer) importAll(stubs []*api.VolumeStub) (results []imported) {
	p := i.here.startProgress("Importing " + count(len(stubs), "volume"))
	defer p.stop()
	for n, stub := range stubs {
		if n%100 == 99 {
			p.set(fmt.Sprintf("Importing volume %d of %d", n+1, len(stubs)))
		}
		r := imported{ID: stub.ID, Namespace: stub.Namespace, PluginID: stub.PluginID, ExternalID: stub.ExternalID}
		if err := i.importOne(&r); err != nil {
			r.Result, r.Failed = "failed: "+err.Error(), true
		}
		results = append(results, r)
	}
	return results
}

func (i *importer) importOne(r *imported) error {
	ctx, here := i.here.ctx, i.here.api.In(r.Namespace)
	v, _, err := i.there.api.In(r.Namespace).Volume(ctx, r.ID, api.Query{})
	if err != nil {
		return err
	}
	volume := i.specOf(v)
	existing, _, err := here.Volume(ctx, r.ID, api.Query{})
	switch {
	case err != nil && !notFound(err):
		return err
	case existing != nil && (existing.PluginID != volume.PluginID || existing.ExternalID != volume.ExternalID):
		return fmt.Errorf("its ID here belongs to another disk, %s of plugin %s", existing.ExternalID, existing.PluginID)
	case existing != nil && !i.update:
		r.Result = "already here"
		return nil
	case v.OwnerAllocID != "" || v.Phase != "" && v.Phase != string(structs.VolumeReady):
		r.Result = "passed over: it is a scratch volume, or is being created or deleted"
		return nil
	case len(v.ReadAllocs)+len(v.WriteAllocs)+len(v.Attachments) > 0 && !i.inUse:
		return errors.New("it is in use there; stop its job first, or give -in-use")
	}
	r.GiveAgain = i.lacking(v)
	if r.Result = "would be registered"; i.dryRun {
		return nil
	}
	if _, _, err = here.NamespaceNamed(ctx, r.Namespace, api.Query{}); notFound(err) {
		err = here.ApplyNamespace(ctx, &api.Namespace{Name: r.Namespace})
	}
	if err == nil {
		_, err = here.RegisterVolume(ctx, volume)
	}
	r.Result = "registered"
	return err
}

// specOf describes the disk as it is now. How it came to be, and the other cluster's classes, stay behind.
func (i *importer) specOf(v *api.Volume) *api.VolumeSpec {
	volume := &api.VolumeSpec{
		ID: v.ID, Namespace: v.Namespace, Name: v.Name, PluginID: v.PluginID, ExternalID: cmp.Or(v.ExternalID, v.ID),
		RequestedCapacityMin:  cmp.Or(v.Capacity, v.RequestedCapacityMin),
		RequestedCapabilities: v.RequestedCapabilities,
		Parameters:            v.Parameters, Context: v.Context, Secrets: i.secrets,
		MountOptions: &api.CSIMountOptions{FSType: deref(v.MountOptions).FSType},
	}
	if len(deref(v.MountOptions).MountFlags) > 0 {
		volume.MountOptions.MountFlags = i.mountFlags
	}
	places := slices.DeleteFunc(v.Topologies, func(t *api.CSITopology) bool { return len(deref(t).Segments) == 0 })
	if len(places) > 0 {
		volume.RequestedTopologies = &api.CSITopologyRequest{Required: places}
	}
	return volume
}

func (i *importer) lacking(v *api.Volume) (lacking []string) {
	for _, key := range v.SecretKeys {
		if _, given := i.secrets[key]; !given {
			lacking = append(lacking, "secret "+key)
		}
	}
	// Nomad, which gives no phase, does not even say whether there are secrets.
	if v.Phase == "" && len(i.secrets) == 0 {
		lacking = append(lacking, "secrets if it had any")
	}
	if len(deref(v.MountOptions).MountFlags) > 0 && len(i.mountFlags) == 0 {
		lacking = append(lacking, "mount flags")
	}
	return lacking
}
