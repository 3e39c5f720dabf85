insert into {eventbus.idempotency_key} (scope, first_id, events, expires_at) values ($1, '', 0, {now} + $2{as_span})
