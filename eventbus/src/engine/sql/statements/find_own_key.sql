-- The publication is found even if its key has expired since it was written.
select 1 from eventbus.idempotency_key where scope = $1 and first_id = $2
