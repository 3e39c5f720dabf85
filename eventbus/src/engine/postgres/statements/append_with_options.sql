with holder as (
    select * from eventbus.claim_key($3, $4, $5, $6)
), accepted as (
    select given.*, coalesce($1, statement_timestamp() + $2) as due_at
    from {given}
    where $4 = (select first_id from holder)
), at_once as (
    insert into eventbus.outbox ({event})
    select {event} from accepted where due_at is null order by ordinal
), later as (
    insert into eventbus.delayed (due_at, {event})
    select due_at, {event} from accepted where due_at is not null order by ordinal
)
select first_id is not null, first_id, events, case when $7 then pg_notify({channel}, '') end
from holder
