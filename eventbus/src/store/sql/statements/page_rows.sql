select consumer, lane, dead, last_error, position, published_at, {event}
from {eventbus.delivery}
where (lane, position) > ($1, $2)
order by lane, position
limit $3
