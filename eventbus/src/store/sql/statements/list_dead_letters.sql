select reference, (select owner.id from {eventbus.consumer} as owner where owner.key = consumer) as consumer_id,
    lane, attempts, errors, resubmitted_at, position, published_at, {event}
from chosen
order by published_at, position, lane
limit $15
