select (select owner.id from {eventbus.consumer} as owner where owner.key = consumer) as consumer_id,
    coalesce(cause, '') as shown_cause, count(*) as letters,
    min(published_at) as oldest, max(published_at) as newest
from chosen
group by consumer, cause
order by count(*) desc, consumer, cause
limit $15 offset $16
