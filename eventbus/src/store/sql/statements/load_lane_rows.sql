select lane, strand, interrupted, false as due, attempts, errors, source, flaw, position, published_at, {event}
from {eventbus.delivery} where lane = $1 and position > $2
order by position
limit $3
