# Prometheus alert rules for a cluster. Name this file under rule_files, and
# scrape every agent at /v1/metrics?format=prometheus, one Prometheus job a cluster.

groups:
  - name: pannier-volumes
    rules:
      - alert: PannierReleaseStuck
        expr: pannier_oldest_release_age_seconds > 300
        labels:
          severity: critical
        annotations:
          summary: A volume has been leaving its node for {{ $value | humanizeDuration }}.
          description: Its next user is waiting. "pannier volume explain" says for what.

      - alert: PannierVolumesFailing
        expr: pannier_volumes_failing > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} volumes have a step that keeps failing."
          description: '"pannier volume explain" gives the error and the time of the next try.'

      - alert: PannierClaimsWaiting
        expr: pannier_claims{state="waiting"} > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Allocations have been waiting for their volumes for half an hour.

      # With ACLs on, this needs publish_allocation_metrics on the servers.
      - alert: PannierVolumeNearlyFull
        expr: pannier_volume_used_bytes / pannier_volume_size_bytes > 0.9 or pannier_volume_used_inodes / pannier_volume_inodes > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Volume {{ $labels.namespace }}/{{ $labels.volume }} has used {{ $value | humanizePercentage }} of its bytes or its inodes.

      - alert: PannierVolumeAtMax
        expr: pannier_volumes_not_growing{reason="max"} > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} volumes have reached the max of their grow block."
          description: They can now fill up. Raise max, or remove the block. The leader's log names them.

      - alert: PannierVolumeCannotGrow
        expr: pannier_volumes_not_growing{reason!="max"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} volumes have a grow block that cannot work."
          description: The leader's log names them, and "pannier volume status" says why.

      # A counter appears with its first event, which increase() alone would miss.
      - alert: PannierForcedDetach
        expr: >-
          increase(pannier_forced_detaches_total[15m]) > 0
          or (pannier_forced_detaches_total unless pannier_forced_detaches_total offset 15m)
        labels:
          severity: warning
        annotations:
          summary: A volume of {{ $labels.plugin }} was released without an unmount ({{ $labels.reason }}).
          description: Its file system may need recovery.

      - alert: PannierPluginCallsFailing
        expr: >-
          sum by (job, plugin, method) (rate(pannier_csi_calls_total{code!="OK"}[10m]))
          / sum by (job, plugin, method) (rate(pannier_csi_calls_total[10m])) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Most {{ $labels.method }} calls to {{ $labels.plugin }} fail.

  - name: pannier-backups
    rules:
      # A failed run is tried again after one minute, and five minutes after that.
      - alert: PannierBackupMissed
        expr: pannier_backups_missed > 0
        for: 20m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} allocations lack a backup that was due."
          description: '"pannier volume status" shows which, and "pannier job status" says why.'

      # Set this to a little more than the time between two runs of your rarest schedule.
      - alert: PannierBackupOld
        expr: pannier_backup_last_good_age_seconds > 26 * 3600
        labels:
          severity: critical
        annotations:
          summary: An allocation has had no good backup for {{ $value | humanizeDuration }}.

      - alert: PannierBackupUnrestorable
        expr: pannier_backup_verifications_failed > 0
        labels:
          severity: critical
        annotations:
          summary: A backup has failed its verification.
          description: '"pannier backup list" shows which, and "pannier backup status" says why.'

      - alert: PannierBackupsUndeleted
        expr: pannier_backups_undeleted > 0
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} backups take up room that they should have given back."

      - alert: PannierStateNotBackedUp
        expr: pannier_state_backup_enabled == 0
        for: 24h
        labels:
          severity: warning
        annotations:
          summary: The cluster's state is saved to no repository.
          description: 'Run "pannier operator backup enable", or drop this rule if you save it yourself.'

      - alert: PannierStateBackupMissed
        expr: pannier_state_backup_missed > 0
        for: 20m
        labels:
          severity: critical
        annotations:
          summary: The cluster's state lacks a backup that was due.
          description: '"pannier operator backup status" says why.'

      # Set this to a little more than the time between two runs.
      - alert: PannierStateBackupOld
        expr: pannier_state_backup_last_good_age_seconds > 26 * 3600
        labels:
          severity: critical
        annotations:
          summary: The cluster's state has had no good backup for {{ $value | humanizeDuration }}.

      - alert: PannierStateBackupsUndeleted
        expr: pannier_state_backup_retention_failed > 0
        for: 26h
        labels:
          severity: warning
        annotations:
          summary: Old backups of the cluster's state cannot be removed.

      - alert: PannierServerLacksRestic
        expr: pannier_state_backup_restic_missing > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} could not back the cluster's state up if it led."

  - name: pannier-cluster
    rules:
      - alert: PannierNoLeader
        expr: pannier_raft_has_leader == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} knows of no leader."
          description: Without a leader, nothing is placed and no volume moves.

      - alert: PannierServerMissing
        expr: count by (job) (pannier_raft_voters) < max by (job) (pannier_raft_voters)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Fewer servers answer than have a vote.

      - alert: PannierDiskFull
        expr: pannier_raft_disk_full == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has run out of room in its data folder."
          description: It cannot lead, and stops once it cannot write its log.

      - alert: PannierFrequentElections
        expr: delta(pannier_raft_term[15m]) > 5
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has seen more than five elections in 15 minutes."

      - alert: PannierSlowCommits
        expr: histogram_quantile(0.99, rate(pannier_raft_commit_seconds_bucket[5m])) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The slowest writes take {{ $value | humanizeDuration }}.
          description: Each step of a handover waits for one. Look at the servers' disks and network.

      - alert: PannierNodeDown
        expr: increase(pannier_nodes_marked_down_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A node has missed its heartbeats.
          description: '"pannier node status" shows which.'
