-- The first live row of each strand has a due time, and is the strand's oldest.
select owner.key, owner.holds,
    (select count(*) from eventbus.delivery where consumer = owner.key and dead),
    (select count(*) from eventbus.delivery where consumer = owner.key and due_at is not null)
    + (select count(*) from eventbus.delivery
       where lane in (select home.id from eventbus.lane as home where home.consumer = owner.key)
           and dead = false and due_at is null),
    (select count(*) from eventbus.delivery
     where consumer = owner.key and due_at is not null and attempts > 0),
    (select min(published_at) from eventbus.delivery where consumer = owner.key and due_at is not null)
from eventbus.consumer as owner
