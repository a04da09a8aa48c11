package agentconfig

import (
	"maps"
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"
)

// harmless says of each ignored key, by block, why ignoring it neither loses data nor opens access.
// A key of which that cannot be said is built, or is one of the protections.
var harmless = map[string]map[string]string{
	"it is for a program or feature that Pannier lacks, and jobs that need it are refused or reach nothing": {
		"":       `plugin_dir sentinel`,
		"server": `license_path deploy_query_rate_limit`,
		"client": `alloc_mounts_dir common_plugin_dir host_volume_plugin_dir host_volumes_dir
			nomad_service_discovery users client_max_port client_min_port`,
		"plugin":                     `*`,
		"plugin.exec":                `args`,
		"plugin.raw_exec":            `args`,
		"plugin.docker":              `args`,
		"plugin.docker.config":       `infra_image infra_image_pull_timeout nvidia_runtime windows_allow_insecure_container_admin`,
		"ports":                      `serf`,
		"addresses":                  `serf`,
		"advertise":                  `serf`,
		"acl":                        `replication_token`,
		"ui":                         `consul vault label show_cli_hints`,
		"client.options":             `docker.nvidia_runtime driver.java. driver.qemu. driver.lxc. driver.rkt.`,
		"client.artifact":            `gcs_timeout hg_timeout s3_timeout`,
		"plugin.nomad-driver-podman": `args`,
	},
	"no agent is registered in Consul or finds its servers there, and no task is given a token of Consul's, or any but its own of Vault's": {
		"consul": `auto_advertise checks_use_advertise client_auto_join client_failures_before_critical client_failures_before_warning
			client_http_check_name client_service_name grpc_address grpc_ca_file name server_auto_join server_failures_before_critical
			server_failures_before_warning server_http_check_name server_rpc_check_name server_serf_check_name server_service_name
			service_auth_method service_identity share_ssl tags task_auth_method task_identity timeout`,
		"vault":                  `allow_unauthenticated name task_token_ttl token`,
		"vault.default_identity": `env extra_claims file`,
	},
	"Pannier is as strict as its strictest value": {
		"":                   `disable_anonymous_signature disable_update_check reporting`,
		"client":             `bind_wildcard_default_host_network`,
		"plugin.exec.config": `allow_caps default_ipc_mode default_pid_mode no_pivot_root`,
		"tls":                `rpc_upgrade_mode tls_prefer_server_cipher_suites`,
		"client.template":    `disable_file_sandbox`,
		"client.artifact":    `disable_artifact_inspection disable_filesystem_isolation filesystem_isolation_extra_paths`,
		"acl":                `policy_ttl role_ttl token_ttl`,
	},
	"the dashboard loads and calls nothing but its own agent": {
		"ui": `content_security_policy`,
	},
	"what it turns off shows a token nothing that it cannot read otherwise": {
		"":       `enable_debug`,
		"server": `enable_event_broker search`,
	},
	"it is about logs, or metrics, which name no job or volume": {
		"": `enable_syslog eventlog log_include_location log_rotate_bytes log_rotate_duration log_rotate_max_files
			syslog_facility`,
		"plugin.docker.config":              `extra_labels logging`,
		"plugin.nomad-driver-podman.config": `extra_labels logging`,
		"telemetry": `circonus_api_app circonus_api_token circonus_api_url circonus_broker_id circonus_broker_select_tag
			circonus_check_display_name circonus_check_force_metric_activation circonus_check_id
			circonus_check_instance_id circonus_check_search_tag circonus_check_tags circonus_submission_interval
			circonus_submission_url collection_interval datadog_address datadog_tags disable_allocation_hook_metrics
			disable_dispatched_job_summary_metrics disable_hostname disable_quota_utilization_metrics
			disable_rpc_rate_metrics_labels filter_default in_memory_collection_interval in_memory_retention_period
			include_alloc_metadata_in_metrics prefix_filter statsd_address
			statsite_address use_node_name allowed_metadata_keys_in_metrics`,
	},
	"it says when finished things are removed": {
		"server": `acl_token_gc_threshold batch_eval_gc_threshold csi_plugin_gc_threshold csi_volume_claim_gc_interval
			csi_volume_claim_gc_threshold deployment_gc_threshold job_gc_interval job_tracked_versions
			root_key_gc_interval root_key_gc_threshold`,
		"client":                            `gc_disk_usage_threshold gc_inode_usage_threshold gc_interval gc_parallel_destroys gc_volumes_on_node_gc`,
		"plugin.docker.config":              `gc`,
		"plugin.nomad-driver-podman.config": `gc recover_stopped`,
		"client.options":                    `docker.cleanup.`,
	},
	"it describes a node, or shares out capacity": {
		"server": `enabled_schedulers job_default_priority job_max_count job_max_priority num_schedulers plan_rejection_tracker`,
		"client": `cgroup_parent cpu_disable_dmidecode disk_free_mb disk_total_mb fingerprint network_speed no_host_uuid
			node_max_allocs preferred_address_family`,
		"client.reserved":                   `iops`,
		"plugin.raw_exec.config":            `no_cgroups`,
		"plugin.docker.config":              `oom_score_adj`,
		"plugin.nomad-driver-podman.config": `dns_servers networking`,
		"client.options":                    `fingerprint. driver.raw_exec.no_cgroups`,
	},
	"it tunes timing, Raft's files or who votes": {
		"": `rpc`,
		"server": `max_heartbeats_per_second non_voting_server raft_boltdb raft_logstore raft_protocol raft_snapshot_interval
			raft_snapshot_threshold raft_trailing_logs redundancy_zone rejoin_after_leave retry_interval retry_max
			start_timeout upgrade_version`,
		"client.template":                   `block_query_wait consul_retry max_stale nomad_retry vault_retry wait wait_bounds`,
		"server.server_join":                `retry_max`,
		"client.server_join":                `retry_interval retry_max`,
		"plugin.docker.config":              `container_exists_attempts image_pull_timeout pull_activity_timeout`,
		"plugin.nomad-driver-podman.config": `client_http_timeout`,
		"autopilot":                         `disable_upgrade_migration enable_custom_upgrades enable_redundancy_zones`,
	},
}

func dotted(block, key string) string { return strings.TrimPrefix(block+"."+key, ".") }

func TestNoIgnoredKeyProtectsDataOrLimitsAccess(t *testing.T) {
	judged := map[string]bool{}
	for key := range protections {
		judged[key] = true
	}
	for _, blocks := range harmless {
		for block, keys := range blocks {
			for key := range strings.FieldsSeq(keys) {
				judged[dotted(block, key)] = true
			}
		}
	}
	ignored := maps.Clone(inapplicable)
	ignored["client.options"] = inapplicableOptions
	for block, keys := range ignored {
		for _, key := range keys {
			key = dotted(block, key)
			test.True(t, judged[key], test.Sprintf("%s is ignored: build it, add it to protections, or say in harmless why it protects nothing", key))
			delete(judged, key)
		}
	}
	must.MapEmpty(t, judged, must.Sprint("these are not ignored"))
}

func TestAProtectionIsRefusedUnlessItAsksForNothing(t *testing.T) {
	const (
		podman  = "nomad-driver-podman"
		network = `bind_addr = "192.0.2.1" acl { enabled = false } `
		secured = `tls { rpc = true ca_file = "a" cert_file = "b" key_file = "c" } `
	)
	driver := func(name, config string) string { return `plugin "` + name + `" { config { ` + config + ` } }` }
	// Each has a file that is refused, and one that is not.
	files := map[string][2]string{
		"audit":                     {`audit { enabled = true }`, `audit { enabled = false }`},
		"http_api_response_headers": {`http_api_response_headers { X-Frame-Options = "deny" }`, `http_api_response_headers { Access-Control-Allow-Origin = "*" }`},
		"keyring":                   {`keyring "awskms" { active = true }`, `keyring "aead" { active = true }`},

		"server.authoritative_region":        {`server { authoritative_region = "eu" }`, `server { authoritative_region = "global" }`},
		"server.client_introduction":         {`server { client_introduction { enforcement = "strict" } }`, `server { client_introduction { enforcement = "warn" } }`},
		"server.data_dir":                    {`data_dir = "/a" server { data_dir = "/b" }`, `data_dir = "/a" server { data_dir = "/a/server/" }`},
		"server.default_scheduler_config":    {`server { default_scheduler_config { reject_job_registration = true } }`, `server { default_scheduler_config { scheduler_algorithm = "spread" } }`},
		"server.encrypt":                     {network + `server { encrypt = "key" }`, network + `tls { rpc = false } server { encrypt = "key" }`},
		"server.job_max_source_size":         {`server { job_max_source_size = "0" }`, `server { job_max_source_size = "10MB" }`},
		"server.root_key_rotation_threshold": {`server { root_key_rotation_threshold = "24h" }`, `server { root_key_rotation_threshold = "" }`},

		"consul.allow_unauthenticated": {`consul { token = "a" allow_unauthenticated = false }`, `consul { allow_unauthenticated = false }`},

		"plugin.exec.config.denied_host_uids":         {driver("exec", `denied_host_uids = "0-999"`), driver("exec", `denied_host_uids = "0"`)},
		"plugin.exec.config.denied_host_gids":         {driver("exec", `denied_host_gids = "0,6"`), driver("exec", `denied_host_gids = ""`)},
		"plugin.raw_exec.config.denied_host_uids":     {driver("raw_exec", `denied_host_uids = "0"`), driver("raw_exec", `enabled = false denied_host_uids = "0"`)},
		"plugin.raw_exec.config.denied_host_gids":     {driver("raw_exec", `denied_host_gids = "0"`), `client { enabled = false } ` + driver("raw_exec", `denied_host_gids = "0"`)},
		"plugin.docker.config.disable_log_collection": {driver("docker", `disable_log_collection = true`), driver("docker", `disable_log_collection = false`)},

		"plugin.nomad-driver-podman.config.disable_log_collection": {driver(podman, `disable_log_collection = true`), driver(podman, `disable_log_collection = false`)},
		"plugin.nomad-driver-podman.config.socket":                 {driver(podman, `socket { name = "app" socket_path = "/a" }`), driver(podman, `socket_path = "/a"`)},

		"tls.tls_cipher_suites": {secured + `tls { tls_cipher_suites = "A" }`, secured + `tls { tls_cipher_suites = "A" tls_min_version = "tls13" }`},
	}
	must.MapLen(t, len(protections), files)
	for key, file := range files {
		_, _, err := finish(file[0])
		test.ErrorContains(t, err, "a.hcl:1: "+key+" is not supported, and is not safe to ignore")
		_, _, err = finish(file[1])
		test.NoError(t, err, test.Sprint(key))
	}
}

func TestAnOptionAppliesOrIsKnownToBeHarmless(t *testing.T) {
	options := func(text string) string { return "client { options = { " + text + " } }" }
	docker := mustFinish(t, options(`"docker.caps.allowlist" = "", "docker.endpoint" = "unix:///run/user/1/docker.sock",
		"user.denylist" = "root", "fingerprint.denylist" = "env_aws"`)).Drivers.Docker.Config
	must.NotNil(t, docker.AllowCaps)
	must.Eq(t, "unix:///run/user/1/docker.sock", docker.Endpoint)
	for text, want := range map[string]string{
		`"user.denylist" = "root,postgres"`: "is not supported", `"user.checked_drivers" = "exec,raw_exec"`: "is not supported", `"driver.denylst" = "docker"`: "is unknown",
		`"drvier.denylist" = "docker"`: "is unknown", `"docker.volume.enabled" = "false"`: "is unknown",
	} {
		_, _, err := finish(options(text))
		test.ErrorContains(t, err, want)
	}
	_, warnings, err := finish(options(`"consul.address" = "x"`))
	must.NoError(t, err)
	must.SliceContains(t, warnings, `"consul.address" in client.options does not apply to Pannier and is ignored`)
}

func TestDeniedEnvvarsJoinTheDenylist(t *testing.T) {
	for enabled, want := range map[string][]string{"true": {"A", "*_KEY"}, "false": {"A"}} {
		c := mustFinish(t, `client { options = { "env.denylist" = "A" } } plugin "raw_exec" { config { denied_envvars = ["*_KEY"] enabled = `+enabled+` } }`)
		must.Eq(t, want, c.Client.EnvDenylist)
	}
}

func TestPreemptionIsRefusedByName(t *testing.T) {
	_, _, err := finish(`server { default_scheduler_config { preemption_config { service_scheduler_enabled = true } } }`)
	must.ErrorContains(t, err, "there is no preemption")
}
