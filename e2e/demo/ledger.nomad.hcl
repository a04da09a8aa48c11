# It needs no plugin and no class: its volume is made on the disk of its node.
job "ledger" {
  group "ledger" {
    volume "data" {
      type            = "csi"
      source          = "ledger"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"

      provision {
        size = "64MiB"
      }
    }

    task "write" {
      driver = "exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          trap 'exit 0' INT TERM
          echo "$(date +%T) written on node $NODE" >> /data/ledger
          echo "node $NODE reads /data/ledger:"
          cat /data/ledger
          sleep 1000000 & wait
        SCRIPT
        ]
      }

      env {
        NODE = "${node.unique.name}"
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }
    }
  }
}
