select aside.consumer, aside.name,
    (select count(*) from {eventbus.delivery}
     where consumer = aside.consumer and due_at is not null and unreadable and name = aside.name) as live,
    (select count(*) from {eventbus.delivery}
     where consumer = aside.consumer and dead and unreadable and name = aside.name) as dead
from {eventbus.unreadable} as aside
order by aside.name
