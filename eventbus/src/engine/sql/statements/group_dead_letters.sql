select (select owner.id from eventbus.consumer as owner where owner.key = consumer),
    coalesce(cause, ''), count(*), min(published_at), max(published_at)
from chosen
group by consumer, cause
order by count(*) desc, consumer, cause
limit $11 offset $12
