insert into eventbus.log (position, published_at, {event})
select (select position from eventbus.head) + row_number() over (order by due_at, turn),
    statement_timestamp(), {event}
from (select * from eventbus.delayed where due_at <= statement_timestamp() order by due_at, turn limit $1)
returning id
