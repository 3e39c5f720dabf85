with head as not materialized (
    select (select own.unreadable from {eventbus.delivery} as own
            where own.lane = first.lane and own.position = first.position) as unreadable
    from {eventbus.strand_head} as first
    where consumer = $1 and lane - 0 in (select lane from {given}) and position <= $3
        and not ($2 and behind_dead_letter) and ($4 is null or {tenant} = $4)
)
select
    exists (select 1 from head where not unreadable) as runnable,
    exists (select 1 from {eventbus.unreadable} where consumer = $1) and exists (select 1 from head where unreadable)
        as unreadable,
    $2 and exists (select 1 from {eventbus.delivery}
                   where consumer = $1 and dead and lane in (select lane from {given})) as held
