update {eventbus.delivery}
set dead = false, reference = null, attempts = 0, due_at = {now}, resubmitted = true, resubmitted_at = {now}
where reference in (select wanted from {given})
returning consumer, lane, strand, position
