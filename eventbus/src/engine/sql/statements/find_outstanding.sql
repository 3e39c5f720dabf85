select
    exists (select 1 from eventbus.strand_head
            where consumer = $1 and lane - 0 in (select lane from {given}) and position <= $3
                and not ($2 and behind_dead_letter)),
    $2 and exists (select 1 from eventbus.delivery
                   where consumer = $1 and dead and lane in (select lane from {given}))
