insert into eventbus.log (position, published_at, {event})
select (select position from eventbus.head) + ordinal, statement_timestamp(), {event}
from {given}
