select
    (select due_at from {eventbus.delivery}
     where consumer = $1 and due_at > {now} and lane - 0 in (select lane from {given})
     order by due_at limit 1) as due_at,
    {now} as now,
    exists (select 1 from {eventbus.delivery}
            where consumer = $1 and due_at is not null and lane - 0 in (select lane from {given}))
    or $2 and exists (select 1 from {eventbus.delivery}
                      where consumer = $1 and dead and lane in (select lane from {given})) as any_blocking
