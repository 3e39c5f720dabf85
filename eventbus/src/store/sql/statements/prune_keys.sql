delete from {eventbus.idempotency_key} where scope in (
    select scope from {eventbus.idempotency_key} where expires_at <= {now} limit $1
{for update skip locked}
)
returning 1
