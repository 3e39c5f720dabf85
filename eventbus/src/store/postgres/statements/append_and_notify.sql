with written as (
    insert into {eventbus.outbox} ({event})
    select {event} from {given} where $2 is null or $2 = {address} {in_order}
)
select case when $1::boolean then pg_notify({channel}, '')::text else '' end as answer
where $2 is null or $2 = {address}
