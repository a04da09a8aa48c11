variable "binary" {}
variable "folder" {}

job "local-plugin" {
  type = "system"

  task "plugin" {
    driver = "raw_exec"

    config {
      command = var.binary
      args    = ["plugin", "local", "-dir", var.folder, "-node-id", "${node.unique.name}"]
    }

    csi_plugin {
      id   = "local"
      type = "monolith"
    }

    resources {
      memory = 128
    }
  }
}
