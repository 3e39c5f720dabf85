-- The publication `$2` is found even if its key has expired since it was written.
select first_id, events from eventbus.idempotency_key
where scope = $1 and (expires_at > statement_timestamp() or first_id = $2)
