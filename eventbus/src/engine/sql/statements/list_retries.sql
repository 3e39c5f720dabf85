select lane, running, due_at, attempts, errors, position, published_at, {event}
from eventbus.delivery
where (lane, position) in (
    select lane, position from eventbus.delivery
    where consumer = $1 and due_at is not null and (attempts > 0 or running)
        and (position, lane) > ($2, $3)
    order by position, lane
    limit $4
)
order by position, lane
