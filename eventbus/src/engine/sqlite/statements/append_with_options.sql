insert into eventbus.publication (now, due_at, scope, first_id, events, expires_at, {event})
select statement_timestamp(), coalesce($1, statement_timestamp() + $2),
    $3, $4, $5, statement_timestamp() + $6, {event}
from {given}
order by ordinal
returning 1
