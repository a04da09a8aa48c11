# A volume on the built-in plugin, which "pannier agent -dev" runs.
#
#   pannier volume create volume.hcl

id        = "notes"
name      = "notes"
type      = "csi"
plugin_id = "local"

capacity_min = "64MiB"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}
