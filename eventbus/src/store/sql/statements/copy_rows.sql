insert into {eventbus.delivery} (
    consumer, lane, strand, position, published_at, attempts, errors, running, interrupted, dead, {event}
)
select $1, lane, strand, position, published_at, 0, '[]', false, false, false, {event}
from {given} join {eventbus.log} on position = given.place
