# One machine as both server and client, listening on loopback only.
# For a cluster, see operations.md and security.md in /usr/share/doc/pannier/docs.
data_dir = "/var/lib/pannier"

server {
  enabled          = true
  bootstrap_expect = 1
}

client {
  enabled = true

  # Volumes that jobs ask for are kept here, unless a volume class is the default.
  disk {
    dir = "/var/lib/pannier-disk"
  }
}
