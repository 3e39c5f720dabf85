insert into {eventbus.outbox} ({event})
select {event} from {given} where $1 is null or $1 = {address} {in_order}
returning '' as answer
