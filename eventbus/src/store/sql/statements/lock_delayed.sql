select cast(0 as bigint) as position, due_at, {event} from {eventbus.delayed}
where id in (select wanted from {given})
{for update}
