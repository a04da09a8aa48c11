# PostgreSQL with its data and its log on two volumes that grow, backed up each hour.
# docs/backups.md restores it, and recovers it to a point in time.
#
# Each node needs Debian's postgresql package and restic. The cluster needs a default
# volume class (class.hcl), and a backup repository named "offsite".
#
#   pannier job run postgres.nomad.hcl
#   pannier alloc exec -job postgres psql -c '\password'
#
# The job holds no password. Nobody can log in from the network until you have set one,
# whose hash is then in the database and its backups.

variable "programs" {
  type    = string
  default = "/usr/lib/postgresql/15/bin"
}

variable "port" {
  type    = number
  default = 5432
}

variable "schedule" {
  type    = string
  default = "@hourly"
}

job "postgres" {
  priority = 80

  group "postgres" {
    network {
      port "db" {
        static = var.port
      }
    }

    # Others find it as postgres.service.consul.
    service {
      name = "postgres"
      port = "db"

      check {
        type     = "tcp"
        interval = "10s"
        timeout  = "2s"
      }
    }

    # A node that is cut off stops the server, so that the volumes can move on in seconds.
    disconnect {
      stop_on_client_after = "30s"
    }

    volume "data" {
      type            = "csi"
      source          = "postgres-data"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
      owner           = "nobody"

      provision {
        size = "10GiB"
      }
      grow {
        max = "500GiB"
      }
    }

    # A full log stops the server, so this one grows early.
    volume "log" {
      type            = "csi"
      source          = "postgres-log"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
      owner           = "nobody"

      provision {
        size = "10GiB"
      }
      grow {
        at  = "60%"
        by  = "50%"
        max = "200GiB"
      }
    }

    # Both volumes are of one instant, from which PostgreSQL recovers as from a power cut.
    # So it needs no command before or after.
    backup {
      repository = "offsite"
      schedule   = var.schedule
      verify     = "30 4 * * sun"

      keep {
        hourly  = 48
        daily   = 14
        monthly = 12
      }
    }

    # While the volumes move, this leaves the server little to write as it stops.
    flush {
      command = "psql"
      args    = ["-c", "CHECKPOINT"]
    }

    task "postgres" {
      # It runs as nobody, whose ID is the same on every node. That of user postgres is not.
      driver = "exec"

      # SIGTERM would wait for every client to leave. SIGINT sends them away and writes a checkpoint.
      kill_signal  = "SIGINT"
      kill_timeout = "5m"

      config {
        command = "/bin/sh"
        args = ["-ec", <<-SCRIPT
          if [ ! -d "$PGDATA" ]; then
            # Only a first start that was cut short leaves /data/new. initdb refuses any other log.
            if [ -d /data/new ]; then rm -rf /log/wal /data/new; fi
            initdb --pgdata /data/new --waldir /log/wal --username postgres --auth reject \
              --encoding UTF8 --locale C.UTF-8 --data-checksums
            mv /data/new "$PGDATA"
            sync /data
          fi
          mkdir -p /log/archive
          # No authority signs this. A client that sets channel_binding=require knows the server by the password.
          openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=postgres \
            -keyout /secrets/tls.key -out /secrets/tls.crt
          exec postgres -c config_file=/local/postgresql.conf
        SCRIPT
        ]
      }

      env {
        PATH   = "${var.programs}:/usr/bin:/bin"
        PGDATA = "/data/postgres"
        PGHOST = "/secrets"
        PGPORT = var.port
        PGUSER = "postgres"
      }

      template {
        destination = "local/postgresql.conf"
        data        = <<-CONF
          include '/data/postgres/postgresql.conf'
          hba_file                = '/local/pg_hba.conf'
          listen_addresses        = '{{ env "NOMAD_IP_db" }}'
          port                    = {{ env "NOMAD_PORT_db" }}
          unix_socket_directories = '/secrets'
          password_encryption     = scram-sha-256
          ssl                     = on
          ssl_key_file            = '/secrets/tls.key'
          ssl_cert_file           = '/secrets/tls.crt'
          shared_buffers          = 512MB
          effective_cache_size    = 1536MB
          max_wal_size            = 2GB
          archive_mode            = on
          archive_command         = 'sh -e /local/archive %p %f'
        CONF
      }

      # The socket is in the task's secrets folder, which only the task and `alloc exec` can enter.
      template {
        destination = "local/pg_hba.conf"
        data        = <<-CONF
          local   all all     trust
          hostssl all all all scram-sha-256
        CONF
      }

      # Each backup carries the last two days of the log off the cluster.
      template {
        destination = "local/archive"
        data        = <<-SCRIPT
          gzip --fast < "$1" > /log/archive/partial
          sync /log/archive/partial
          mv /log/archive/partial "/log/archive/$2.gz"
          find /log/archive -name '*.gz' ! -name '*.history.gz' -mmin +2880 -delete
          sync /log/archive
        SCRIPT
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      volume_mount {
        volume      = "log"
        destination = "/log"
      }

      resources {
        cpu    = 1000
        memory = 2048
      }
    }
  }
}
