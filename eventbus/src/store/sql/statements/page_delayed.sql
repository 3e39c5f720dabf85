select cast(0 as bigint) as position, due_at, {event}
from {eventbus.delayed}
where id > $1
order by id
limit $2
