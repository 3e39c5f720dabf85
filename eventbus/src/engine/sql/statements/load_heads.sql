select lane, strand, interrupted, true, attempts, errors,
    source, flaw, position, published_at, {event}
from eventbus.strand_head
where consumer = $1 and due_at <= statement_timestamp() and lane - 0 in (select lane from {given})
    and not ($2 and behind_dead_letter)
order by due_at, position
limit $3
