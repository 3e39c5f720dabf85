select turn as position, published_at, {event}
from {eventbus.outbox}
where turn > $1
order by turn
limit $2
