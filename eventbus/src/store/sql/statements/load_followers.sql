-- Where dead letters hold, the rows end before the next one.
select lane, strand, interrupted, due_at is null or due_at <= {now} as due,
    attempts, errors, source, flaw, position, published_at, {event}
from {eventbus.delivery}
where {lane_of_group} = $1 and strand = $2 and dead = false and position > $3 and position < coalesce((
    select min(held.position) from {eventbus.delivery} as held
    where $4 and held.{lane_of_group} = $1 and held.strand = $2 and held.dead = true and held.position > $3
), 9223372036854775807)
order by position
limit $5
