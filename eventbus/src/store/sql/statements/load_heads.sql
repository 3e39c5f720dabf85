select lane, strand, interrupted, true as due, attempts, errors,
    source, flaw, position, published_at, {event}
from {eventbus.strand_head}
where consumer = $1 and due_at <= {now} and lane - 0 in (select lane from {given})
    and not ($2 and behind_dead_letter)
order by due_at, position
limit $3
