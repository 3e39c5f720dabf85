select id, (select owner.id from {eventbus.consumer} as owner where owner.key = consumer) as consumer_id, reference
from {eventbus.delivery}
where dead and id in (select wanted from {given})
order by consumer, lane
