-- The update locks a name that is known, so that it is not forgotten before these rows commit.
insert into {eventbus.unreadable} as known (consumer, name_hash, name, since)
select (select owner.consumer from {eventbus.lane} as owner where owner.id = $1),
    name_hash, name, {now}
from {given} where true {in_order}
on conflict (consumer, name_hash) do update set since = known.since
returning since = {now}
