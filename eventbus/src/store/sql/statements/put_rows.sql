insert into {eventbus.delivery} (
    consumer, lane, strand, position, published_at, attempts, errors, last_error,
    running, interrupted, dead, reference, cause, due_at, unreadable, snoozed, source, flaw, {event}
)
select
    (select owner.consumer from {eventbus.lane} as owner where owner.id = given.lane),
    lane, strand, position, published_at, attempts, errors, last_error,
    running, false, reference is not null, reference, cause, {now} + delay,
    unreadable, snoozed, source, flaw, {event}
from {given}
where true
on conflict (lane, position) do update set
    attempts = excluded.attempts, errors = excluded.errors, last_error = excluded.last_error,
    running = excluded.running, interrupted = false, dead = excluded.dead,
    reference = excluded.reference, cause = excluded.cause, due_at = excluded.due_at,
    unreadable = excluded.unreadable, snoozed = excluded.snoozed
