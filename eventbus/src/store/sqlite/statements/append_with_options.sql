insert into {eventbus.publication} (now, due_at, scope, first_id, events, expires_at, debounce_scope, debounce_until, {event})
select {now}, coalesce($1 + 0, {now} + $2),
    $3, $4, $5, {now} + $6, $7, {now} + $8, {event}
from {given}
where $9 is null or $9 = {address}
{in_order}
returning '' as answer
