package agentconfig

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

// A protection is a key of Nomad's that Pannier lacks, and that can protect data or limit access.
type protection struct {
	// asks reports whether the value asks for more than this agent does anyway.
	asks   func(c *Config, v *conf.Value) bool
	advice string
}

// protections are refused where they ask for something, and otherwise warned of like any inapplicable key.
var protections = map[string]protection{
	"audit": {func(_ *Config, v *conf.Value) bool { return anyTrue(within(v, "enabled")) }, "no audit log is written"},
	"http_api_response_headers": {func(_ *Config, v *conf.Value) bool {
		return slices.ContainsFunc(keysIn(v), func(name string) bool { return !strings.HasPrefix(strings.ToLower(name), "access-control-") })
	}, "have a proxy add the headers"},
	"keyring": {func(c *Config, v *conf.Value) bool { return c.Server.Enabled && !allAmong(keysIn(v), "aead") }, "use server.secrets_key_file"},

	"server.authoritative_region": {func(c *Config, v *conf.Value) bool { return v.Text != "" && v.Text != c.Region }, "a cluster has only its own ACLs"},
	"server.client_introduction": {func(_ *Config, v *conf.Value) bool {
		return slices.Contains(texts(within(v, "enforcement")...), "strict")
	}, "admit clients with `pannier cluster token`"},
	"server.data_dir": {func(c *Config, v *conf.Value) bool {
		return v.Text != "" && filepath.Clean(v.Text) != filepath.Join(c.DataDir, "server")
	}, "make the folder server, in data_dir, a link to it"},
	"server.default_scheduler_config": {func(_ *Config, v *conf.Value) bool {
		return anyTrue(within(v, "reject_job_registration")) || asksForPreemption(v)
	},
		"there is no preemption, so remove preemption_config; in place of reject_job_registration, use an ACL policy"},
	"server.encrypt": {func(c *Config, v *conf.Value) bool {
		return v.Text != "" && !c.TLS.RPC && !c.origins.give(errs.Keys("tls", "rpc")) && len(c.Exposed()) > 0
	}, "servers find each other over RPC, so set tls.rpc = true"},
	"server.job_max_source_size": {func(_ *Config, v *conf.Value) bool { return strings.TrimRight(v.Text, " BKMGbkmgi") == "0" },
		"the source that is sent with a job is kept"},
	"server.root_key_rotation_threshold": {isGiven, "run `pannier operator keys rotate` from a timer"},

	"consul.allow_unauthenticated": {func(c *Config, v *conf.Value) bool { return c.Consul.Token != "" && !anyTrue([]*conf.Value{v}) },
		"every job's services are registered with the agent's token, so let that write only the services that any job may"},

	"plugin.exec.config.denied_host_uids":     {deniesMoreThanRoot, "exec refuses only root"},
	"plugin.exec.config.denied_host_gids":     {deniesMoreThanRoot, "exec refuses only root's group"},
	"plugin.raw_exec.config.denied_host_uids": {limitsRawExec, "turn raw_exec off, and use exec"},
	"plugin.raw_exec.config.denied_host_gids": {limitsRawExec, "turn raw_exec off, and use exec"},
	"plugin.docker.config.disable_log_collection": {func(c *Config, v *conf.Value) bool {
		return !c.Drivers.Docker.Disabled && anyTrue([]*conf.Value{v})
	}, "use logs { disabled = true } in the tasks"},
	"plugin.nomad-driver-podman.config.disable_log_collection": {func(c *Config, v *conf.Value) bool {
		return !c.Drivers.Podman.Disabled && anyTrue([]*conf.Value{v})
	}, "use logs { disabled = true } in the tasks"},
	"plugin.nomad-driver-podman.config.socket": {func(c *Config, _ *conf.Value) bool { return !c.Drivers.Podman.Disabled },
		"every task would use the one socket, which may be root's; set socket_path"},

	"tls.tls_cipher_suites": {func(c *Config, v *conf.Value) bool {
		return isGiven(c, v) && (c.TLS.HTTP || c.TLS.RPC) && c.TLS.MinVersion != "tls13"
	}, `set tls_min_version = "tls13", which has only strong suites`},
}

func (c *Config) refuseProtections(f *findings) {
	inUse := map[string]bool{"server": c.Server.Enabled, "client": c.Client.Enabled, "plugin": c.Client.Enabled}
	for _, key := range slices.Sorted(maps.Keys(protections)) {
		block, _, _ := strings.Cut(key, ".")
		if used, optional := inUse[block]; optional && !used {
			continue
		}
		for _, given := range c.origins.ignored[key] {
			if p := protections[key]; p.asks(c, given.Value) {
				f.fail(given.Pos.Errorf("%s is not supported, and is not safe to ignore: %s", key, p.advice))
			}
		}
	}
}

func asksForPreemption(scheduler *conf.Value) bool {
	return slices.ContainsFunc(within(scheduler, "preemption_config"), func(v *conf.Value) bool {
		return anyTrue(slices.Concat(within(v, "service_scheduler_enabled"), within(v, "batch_scheduler_enabled"), within(v, "sysbatch_scheduler_enabled")))
	})
}

func isGiven(_ *Config, v *conf.Value) bool { return len(texts(v)) > 0 }

func deniesMoreThanRoot(c *Config, v *conf.Value) bool {
	return !c.Drivers.Exec.Disabled && !allAmong(texts(v), "0")
}

func limitsRawExec(c *Config, v *conf.Value) bool {
	return c.Drivers.RawExec.Config.Enabled && isGiven(c, v)
}

func allAmong(words []string, allowed ...string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(allowed, word) })
}

// texts returns the text in the values and their lists, but for what is empty.
func texts(values ...*conf.Value) (found []string) {
	for _, v := range values {
		if found = append(found, texts(v.Items...)...); v.Text != "" && v.Kind != conf.Null {
			found = append(found, v.Text)
		}
	}
	return found
}

// anyTrue takes whatever is not plainly false for true.
func anyTrue(values []*conf.Value) bool {
	return slices.ContainsFunc(texts(values...), func(text string) bool {
		on, err := strconv.ParseBool(text)
		return on || err != nil
	})
}

func fieldsIn(block *conf.Value) (fields []conf.Field) {
	bodies, _ := block.Objects() // what is not a block has none
	for _, body := range bodies {
		fields = append(fields, body.Fields...)
	}
	return fields
}

func keysIn(block *conf.Value) (keys []string) {
	for _, field := range fieldsIn(block) {
		keys = append(keys, field.Key)
	}
	return keys
}

func within(block *conf.Value, key string) (values []*conf.Value) {
	for _, field := range fieldsIn(block) {
		if field.Key == key {
			values = append(values, field.Value)
		}
	}
	return values
}
