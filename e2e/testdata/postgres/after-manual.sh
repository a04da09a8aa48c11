# The order from the archive and the one from the log's end are back, and the recovery is over.
test "$(sql 'SELECT string_agg(id::text, $$ $$ ORDER BY id) FROM orders')" = "1 2"
test "$(sql 'SELECT pg_is_in_recovery(), timeline_id FROM pg_control_checkpoint()')" = "f|2"
until test "$(sql 'SELECT archived_count > 0 AND failed_count = 0 FROM pg_stat_archiver')" = t; do sleep 0.2; done
test -s rescue/volumes/postgres-data/postgres/PG_VERSION

# A recovery that cannot reach its moment leaves no server on the wrong data.
pannier job stop postgres
pannier backup restore -yes -prefix later- "$LATER"
pannier backup restore -yes "$BASE"
pannier job run -detach -var "moment=2999-01-01" examples/postgres-recover.nomad.hcl
until pannier alloc logs -stderr -job postgres-recover | grep 'recovery ended before'; do sleep 0.2; done
pannier job run -detach examples/postgres.nomad.hcl
until pannier alloc logs -stderr -job postgres | grep 'must specify.*restore_command'; do sleep 0.2; done

kill -INT "$agent"
wait "$agent"
