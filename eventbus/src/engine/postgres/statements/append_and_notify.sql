with written as (
    insert into eventbus.outbox ({event})
    select {event} from {given} order by ordinal
)
select pg_notify({channel}, '')
