update {eventbus.delivery}
set unreadable = false, dead = false, reference = null, due_at = {now}
where (lane, position) in (
    select lane, position from (
        select lane, position from {eventbus.delivery}
        where consumer = $1 and due_at is not null and unreadable and name = $2
        union all
        select lane, position from {eventbus.delivery} where consumer = $1 and dead and unreadable and name = $2
    ) as aside
    where aside.lane in (select lane from {given})
        or not exists (select 1 from {eventbus.lane} as home where home.id = aside.lane)
    limit $3
)
returning 1
