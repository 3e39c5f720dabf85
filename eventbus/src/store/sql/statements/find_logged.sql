select position, published_at, {event_without_payload} from {eventbus.log}
where position > $1 and position <= $2 and id in (select wanted from {given})
