delete from {eventbus.node} where id in (
    select id from {eventbus.node} where expires_at < {now} and id <> $1
{for update skip locked}
)
returning id
