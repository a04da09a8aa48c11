# Rolls the restored volumes of postgres.nomad.hcl forward to a moment, with the log of
# a later backup, and ends. docs/backups.md has the steps around it.
#
# If it fails, the server refuses to start until a recovery has succeeded or the
# volumes are restored again.

variable "moment" {
  type = string
}

variable "later_log" {
  type    = string
  default = "later-postgres-log"
}

variable "programs" {
  type    = string
  default = "/usr/lib/postgresql/15/bin"
}

job "postgres-recover" {
  type = "batch"

  group "recover" {
    restart {
      attempts = 0
    }

    reschedule {
      attempts = 0
    }

    dynamic "volume" {
      for_each = { data = "postgres-data", log = "postgres-log", later = var.later_log }
      labels   = [volume.key]
      content {
        type            = "csi"
        source          = volume.value
        access_mode     = "single-node-writer"
        attachment_mode = "file-system"
        read_only       = volume.key == "later"
      }
    }

    task "recover" {
      driver = "exec"

      config {
        command = "/bin/sh"
        args = ["-ec", <<-SCRIPT
          touch "$PGDATA/recovery.signal"
          sync "$PGDATA"
          # The end of the later log is not in its archive yet.
          exec postgres --single -c hot_standby=off -c archive_mode=on \
            -c restore_command='if [ -e /later/archive/%f.gz ]; then gunzip < /later/archive/%f.gz > %p; else cp /later/wal/%f %p; fi' \
            -c recovery_target_time="$MOMENT" -c recovery_target_action=promote postgres < /dev/null
        SCRIPT
        ]
      }

      env {
        PATH   = "${var.programs}:/usr/bin:/bin"
        PGDATA = "/data/postgres"
        MOMENT = var.moment
      }

      dynamic "volume_mount" {
        for_each = ["data", "log", "later"]
        content {
          volume      = volume_mount.value
          destination = "/${volume_mount.value}"
        }
      }

      resources {
        cpu    = 1000
        memory = 1024
      }
    }
  }
}
