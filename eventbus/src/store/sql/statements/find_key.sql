select events || ' ' || first_id as answer from {eventbus.idempotency_key}
where scope = $1 and expires_at > {now}
