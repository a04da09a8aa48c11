job "diary" {
  group "diary" {
    volume "data" {
      type            = "csi"
      source          = "diary"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }

    task "write" {
      driver = "exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          trap 'exit 0' INT TERM
          echo "$(date +%T) written on node $NODE" >> /data/diary
          echo "node $NODE reads /data/diary:"
          cat /data/diary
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
