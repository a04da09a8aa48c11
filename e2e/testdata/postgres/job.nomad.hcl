variable "programs" {}
variable "port" {}

job "postgres" {
  group "postgres" {
    update {
      min_healthy_time = "1s"
    }

    reschedule {
      delay = "5s"
    }

    volume "data" {
      type            = "csi"
      source          = "postgres"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"

      provision {
        size = "512MiB"
      }
    }

    service {
      name    = "postgres"
      address = "${meta.address}"
      port    = var.port

      check {
        type     = "script"
        task     = "task"
        command  = "${var.programs}/pg_isready"
        args     = ["--host", "${meta.address}", "--port", var.port]
        interval = "10s"
        timeout  = "10s"
      }
    }

    task "task" {
      driver       = "exec"
      kill_timeout = "30s"

      config {
        command = "/bin/sh"
        args = ["-ec", <<-SCRIPT
          if [ ! -d /data/cluster ]; then
            rm -rf /data/new
            "$PROGRAMS/initdb" --pgdata /data/new --username postgres --auth trust --no-locale --data-checksums
            echo 'host all all 127.0.0.0/8 trust' > /data/new/pg_hba.conf
            mv /data/new /data/cluster
            sync -f /data/cluster
          fi
          exec "$PROGRAMS/postgres" -D /data/cluster -h "$ADDRESS" -p "$PORT" -k '' \
            -c cluster_name="$NODE" -c shared_buffers=32MB -c fsync=on -c synchronous_commit=on
        SCRIPT
        ]
      }

      env {
        PROGRAMS = var.programs
        PORT     = var.port
        ADDRESS  = "${meta.address}"
        NODE     = "${node.unique.name}"
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      resources {
        cpu    = 2000
        memory = 512
      }
    }
  }
}
