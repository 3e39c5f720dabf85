with holder as (
    select * from {eventbus.claim_key}($3, $4, $5::bigint,
        {eventbus.key_lifetime}($6::interval, coalesce($1::timestamptz, {now} + $2::interval)))
    where $8 is null or $8 = {address}
), accepted as (
    select given.*, coalesce($1::timestamptz, {now} + $2::interval) as due_at
    from {given}
    where $4 = (select first_id from holder)
), at_once as (
    insert into {eventbus.outbox} ({event})
    select {event} from accepted where due_at is null {in_order}
), later as (
    insert into {eventbus.delayed} (due_at, key_scope, key_holder, {event})
    select due_at, $3, $4, {event} from accepted where due_at is not null {in_order}
)
select concat(events || ' ' || first_id, case when $7::boolean then pg_notify({channel}, '') end) as answer
from holder
