delete from {eventbus.presence} where node in (
    select node from {eventbus.presence} where lapsed and expires_at < {now}
{for update skip locked}
)
