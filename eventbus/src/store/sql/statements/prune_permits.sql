delete from {eventbus.permit} where (scope, tenant, node) in (
    select scope, tenant, node from {eventbus.permit}
    where case node when '' then at + $2 < {now} else node not in (select id from {eventbus.node}) end
    limit $1
    {for update skip locked}
)
returning 1
