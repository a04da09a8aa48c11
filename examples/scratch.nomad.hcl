# A batch job with scratch space: the volume is made for the allocation, and
# deleted after it. Apply class.hcl first.
#
#   pannier job run scratch.nomad.hcl
#   pannier alloc logs -job scratch

job "scratch" {
  type = "batch"

  group "sort" {
    volume "work" {
      type            = "csi"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"

      provision {
        ephemeral = true
        size      = "64MiB"
      }
    }

    task "sort" {
      driver = "exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          seq 100000 > /work/numbers
          echo "the largest is $(sort -T /work -n /work/numbers | tail -n 1)"
        SCRIPT
        ]
      }

      volume_mount {
        volume      = "work"
        destination = "/work"
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
