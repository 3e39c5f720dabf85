select reference, (select owner.id from eventbus.consumer as owner where owner.key = consumer),
    lane, attempts, errors, position, published_at, {event}
from chosen
order by published_at, position, lane
limit $11
