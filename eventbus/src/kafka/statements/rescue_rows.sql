insert into {eventbus.delivery} (
    consumer, lane, strand, position, published_at, attempts, errors, running, interrupted, dead, source, {event}
)
select $1, $2, strand, new_position, published_at, 0, '[]', false, false, false, $3, {event}
from {given} join {eventbus.log} on position = given.place
where true
on conflict (lane, position) do nothing
