insert into {eventbus.saga_instance} (consumer, key_hash, scope, key, tenant, correlation_id, phase, state,
    timers, early, history, ignored, started_at, updated_at, expires_at)
values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
on conflict (consumer, key_hash, scope) do update set
    correlation_id = excluded.correlation_id, phase = excluded.phase, state = excluded.state,
    timers = excluded.timers, early = excluded.early, history = excluded.history, ignored = excluded.ignored,
    started_at = excluded.started_at, updated_at = excluded.updated_at, expires_at = excluded.expires_at
