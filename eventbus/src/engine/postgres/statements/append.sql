insert into eventbus.outbox ({event})
select {event} from {given} order by ordinal
