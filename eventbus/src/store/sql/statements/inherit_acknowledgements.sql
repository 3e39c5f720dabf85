insert into {eventbus.acknowledgement} (lane, position)
select given.new_lane, done.position + given.shift
from {given} join {eventbus.acknowledgement} as done on done.lane = given.old_lane
where done.position + given.shift > (select cursor from {eventbus.lane} where id = given.new_lane)
on conflict (lane, position) do nothing
