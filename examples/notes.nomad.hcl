# Counts its own starts on the volume that volume.hcl makes.
#
#   pannier job run notes.nomad.hcl
#   pannier alloc logs -job notes
#
# Stop the job and run it again: the count goes on.

job "notes" {
  group "notes" {
    volume "data" {
      type            = "csi"
      source          = "notes"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }

    task "write" {
      driver = "exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          date >> /data/starts
          echo "starts recorded on this volume: $(wc -l < /data/starts)"
          exec sleep 86400
        SCRIPT
        ]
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
