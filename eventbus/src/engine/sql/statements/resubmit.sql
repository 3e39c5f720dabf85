update eventbus.delivery
set dead = false, reference = null, attempts = 0, due_at = statement_timestamp()
where reference in (select wanted from {given})
returning consumer, lane, position
