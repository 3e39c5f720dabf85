select first_id, events from eventbus.idempotency_key
where scope = $1 and expires_at > statement_timestamp()
