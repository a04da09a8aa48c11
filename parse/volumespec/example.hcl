# Check this file with "pannier volume validate", then make the volume with
# "pannier volume create".

id        = "data" # what jobs call the volume
name      = "data" # what the storage provider calls it
type      = "csi"
plugin_id = "local" # see "pannier plugin status"

capacity_min = "1GiB"
capacity_max = "2GiB"

# One block for each way in which jobs may use the volume.
capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

# For "pannier volume register": the provider's ID of a volume that exists.
# external_id = "vol-0123"

# To start with data, give one of these.
# snapshot_id = "nightly"
# clone_id    = "other-volume"

# A class supplies the plugin and whichever of the blocks below are left out.
# class = "fast"

# mount_options {
#   fs_type     = "ext4"
#   mount_flags = ["noatime"]
# }

# The plugin's own documentation lists the keys for these three blocks.
# parameters {
#   type = "ssd"
# }
# mutable_parameters {
#   iops = "3000"
# }
# secrets {
#   password = "change me"
# }

# topology_request {
#   required {
#     topology {
#       segments { zone = "a" }
#     }
#   }
# }
