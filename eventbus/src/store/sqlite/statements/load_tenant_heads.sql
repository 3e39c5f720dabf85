select lane, strand, interrupted, true as due, attempts, errors, source, flaw, position, published_at, {event}
from (select value as wanted from json_each($4)) cross join {eventbus.delivery} as own
where own.rowid in (
    select (select same.rowid from {eventbus.delivery} as same where same.lane = head.lane and same.position = head.position)
    from {eventbus.strand_head} as head
    where consumer = $1 and {tenant} = wanted and due_at <= {now} and lane - 0 in (select lane from {given})
        and not ($2 and behind_dead_letter)
    order by due_at, position
    limit $3
)
