delete from {eventbus.saga_instance} where (consumer, key_hash, scope) in (
    select consumer, key_hash, scope from {eventbus.saga_instance} where expires_at <= {now} limit $1
{for update skip locked}
)
returning 1
