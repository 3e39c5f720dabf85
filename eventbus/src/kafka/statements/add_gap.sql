insert into {eventbus.delivery} (
    consumer, lane, strand, position, published_at, attempts, errors, running, interrupted, dead, source, flaw, {event}
)
select $1, $2, $3, $4, {now}, 0, '[]', false, false, false, $5, $6, {event} from {given}
