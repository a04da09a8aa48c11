# The class from which database.nomad.hcl and scratch.nomad.hcl get their volumes.
#
#   pannier volume class apply class.hcl

name      = "standard"
plugin_id = "local"
default   = true

mount_options {
  mount_flags = ["noatime"]
}
