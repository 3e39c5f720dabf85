insert into {eventbus.log} (position, published_at, {event})
select (select position from {eventbus.head}) + ordinal, {now}, {event}
from {given}
where $1 is null or $1 = {address}
returning '' as answer
