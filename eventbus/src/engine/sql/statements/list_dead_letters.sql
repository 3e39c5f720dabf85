select reference, (select owner.id from eventbus.consumer as owner where owner.key = consumer),
    lane, attempts, errors, position, published_at, {event}
from eventbus.delivery
where dead and (published_at, position, lane) > ($2, $3, $4)
    and ($1 is null or consumer = (select owner.key from eventbus.consumer as owner where owner.id = $1))
order by published_at, position, lane
limit $5
