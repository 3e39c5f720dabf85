-- Apart from `append_with_options`, which needs no privilege to update.
with holder as (
    select * from {eventbus.claim_key}($3, $4, $5::bigint,
        {eventbus.key_lifetime}($6::interval, coalesce($1::timestamptz, {now} + $2::interval)))
    where $10 is null or $10 = {address}
), written as (
    insert into {eventbus.delayed} as pending (due_at, key_scope, key_holder, debounce_scope, debounce_until, {event})
    select coalesce($1::timestamptz, {now} + $2::interval), $3, $4, $7, {now} + $8::interval, {event}
    from {given} where $4 = (select first_id from holder)
    on conflict (debounce_scope) where debounce_scope is not null do update
    set due_at = least(excluded.due_at, pending.debounce_until), key_scope = excluded.key_scope,
        key_holder = excluded.key_holder, {replace_event}
)
select concat(events || ' ' || first_id, case when $9::boolean then pg_notify({channel}, '') end) as answer
from holder
