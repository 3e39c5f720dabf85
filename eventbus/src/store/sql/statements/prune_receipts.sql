delete from {eventbus.receipt} where identity in (
    select identity from {eventbus.receipt} where expires_at <= {now} limit $1
{for update skip locked}
)
returning 1
