select lane, running, due_at, attempts, errors, resubmitted_at, position, published_at, {event}
from {eventbus.delivery}
where (lane, position) in (
    select lane, position from {eventbus.delivery}
    where consumer = $1 and due_at is not null and (attempts > 0 or running or resubmitted_at is not null)
        and (position, lane) > ($2, $3)
        and ($5 is null or name like $5) and ($6 is null or id = $6) and ($7 is null or key = $7) and ($8 is null or tenant = $8)
    order by position, lane
    limit $4
)
order by position, lane
