-- The publication is found even if its key has expired since it was written.
select '' as answer from {eventbus.idempotency_key} where scope = $1 and first_id = $2
