# What docs/backups.md takes for granted: a cluster, a repository, the example's job and a backup of it.
export RESTIC_REPOSITORY="$PWD/vault" RESTIC_CACHE_DIR="$PWD/cache"
printf 'name = "offsite"\nurl = "%s"\npassword = "%s"\n' "$RESTIC_REPOSITORY" "$RESTIC_PASSWORD" > offsite.hcl
pannier agent -dev > agent.log 2>&1 &
agent=$!
until pannier plugin status local; do sleep 0.2; done
pannier volume class apply examples/class.hcl
pannier backup repository apply offsite.hcl
pannier job run examples/postgres.nomad.hcl
until pannier alloc exec -job postgres pg_isready; do sleep 0.2; done
ID=$(pannier backup create -job postgres | awk 'END { print $NF }')
