package agentconfig

import "strings"

// inapplicable lists, by block, Nomad's keys that have no effect here. Those that can protect data or limit access are in protections too.
var inapplicable = map[string][]string{
	"": strings.Fields(`audit disable_anonymous_signature disable_update_check enable_debug
		enable_syslog eventlog http_api_response_headers keyring log_include_location log_rotate_bytes
		log_rotate_duration log_rotate_max_files plugin_dir reporting rpc sentinel syslog_facility`),
	"ports":     {"serf"},
	"addresses": {"serf"},
	"advertise": {"serf"},

	"server": strings.Fields(`acl_token_gc_threshold authoritative_region batch_eval_gc_threshold
		client_introduction csi_plugin_gc_threshold csi_volume_claim_gc_interval csi_volume_claim_gc_threshold
		data_dir default_scheduler_config deploy_query_rate_limit deployment_gc_threshold enable_event_broker
		enabled_schedulers encrypt job_default_priority job_gc_interval job_max_count job_max_priority
		job_max_source_size job_tracked_versions license_path max_heartbeats_per_second non_voting_server
		num_schedulers plan_rejection_tracker raft_boltdb raft_logstore
		raft_protocol raft_snapshot_interval raft_snapshot_threshold raft_trailing_logs redundancy_zone
		rejoin_after_leave retry_interval retry_max root_key_gc_interval root_key_gc_threshold
		root_key_rotation_threshold search start_timeout upgrade_version`),
	"server.server_join": {"retry_max"},

	"client": strings.Fields(`alloc_mounts_dir bind_wildcard_default_host_network
		cgroup_parent client_max_port client_min_port common_plugin_dir
		cpu_disable_dmidecode disk_free_mb disk_total_mb fingerprint
		gc_disk_usage_threshold gc_inode_usage_threshold gc_interval gc_parallel_destroys gc_volumes_on_node_gc
		host_volume_plugin_dir host_volumes_dir network_speed no_host_uuid node_max_allocs
		nomad_service_discovery preferred_address_family users`),
	"client.artifact":    strings.Fields(`disable_artifact_inspection disable_filesystem_isolation filesystem_isolation_extra_paths gcs_timeout hg_timeout s3_timeout`),
	"client.server_join": {"retry_interval", "retry_max"},
	"client.reserved":    {"iops"},

	"plugin":          {"*"},
	"plugin.exec":     {"args"},
	"plugin.raw_exec": {"args"},
	"plugin.docker":   {"args"},
	"plugin.exec.config": strings.Fields(`allow_caps default_ipc_mode default_pid_mode denied_host_gids
		denied_host_uids no_pivot_root`),
	"plugin.raw_exec.config": strings.Fields(`denied_host_gids denied_host_uids no_cgroups`),
	"plugin.docker.config": strings.Fields(`container_exists_attempts disable_log_collection
		extra_labels gc image_pull_timeout infra_image infra_image_pull_timeout logging nvidia_runtime
		oom_score_adj pull_activity_timeout windows_allow_insecure_container_admin`),
	"plugin.nomad-driver-podman": {"args"},
	"plugin.nomad-driver-podman.config": strings.Fields(`client_http_timeout disable_log_collection dns_servers extra_labels gc logging networking
		recover_stopped socket`),

	"client.template": strings.Fields(`block_query_wait consul_retry disable_file_sandbox max_stale nomad_retry
		vault_retry wait wait_bounds`),
	"consul": strings.Fields(`allow_unauthenticated auto_advertise checks_use_advertise client_auto_join client_failures_before_critical
		client_failures_before_warning client_http_check_name client_service_name grpc_address grpc_ca_file name server_auto_join
		server_failures_before_critical server_failures_before_warning server_http_check_name server_rpc_check_name
		server_serf_check_name server_service_name service_auth_method service_identity share_ssl tags task_auth_method task_identity timeout`),
	"vault":                  strings.Fields(`allow_unauthenticated name task_token_ttl token`),
	"vault.default_identity": strings.Fields(`env extra_claims file`),

	"tls": strings.Fields(`rpc_upgrade_mode tls_cipher_suites tls_prefer_server_cipher_suites`),
	"acl": strings.Fields(`policy_ttl replication_token role_ttl token_ttl`),
	"telemetry": strings.Fields(`circonus_api_app circonus_api_token circonus_api_url circonus_broker_id
		circonus_broker_select_tag circonus_check_display_name circonus_check_force_metric_activation
		circonus_check_id circonus_check_instance_id circonus_check_search_tag circonus_check_tags
		circonus_submission_interval circonus_submission_url collection_interval datadog_address datadog_tags
		disable_allocation_hook_metrics disable_dispatched_job_summary_metrics disable_hostname
		disable_quota_utilization_metrics disable_rpc_rate_metrics_labels filter_default
		in_memory_collection_interval in_memory_retention_period include_alloc_metadata_in_metrics
		prefix_filter statsd_address statsite_address
		use_node_name allowed_metadata_keys_in_metrics`),
	"autopilot": strings.Fields(`disable_upgrade_migration enable_custom_upgrades enable_redundancy_zones`),
	"ui":        strings.Fields(`consul content_security_policy label show_cli_hints vault`),
}
