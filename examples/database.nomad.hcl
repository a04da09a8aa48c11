# Three members, each on a volume of its own that the job makes: database[0],
# database[1] and database[2]. Apply class.hcl first.
#
#   pannier job run database.nomad.hcl
#   pannier job run -var release=2 database.nomad.hcl
#
# The second run replaces one member at a time, and each gets its volume back.

variable "release" {
  type    = string
  default = "1"
}

job "database" {
  group "member" {
    count = 3

    update {
      max_parallel     = 1
      min_healthy_time = "1s"
    }

    # If a node loses the servers, its member stops and the volume moves on in seconds.
    disconnect {
      stop_on_client_after = "15s"
    }

    volume "data" {
      type            = "csi"
      source          = "database"
      per_alloc       = true
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"

      provision {
        class = "standard"
        size  = "64MiB"
      }
    }

    task "serve" {
      driver = "exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          echo "member $NOMAD_ALLOC_INDEX ran release $RELEASE" >> /data/history
          cat /data/history
          exec sleep 86400
        SCRIPT
        ]
      }

      env {
        RELEASE = var.release
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
