select position, published_at, {event} from {eventbus.log}
where position > $1 and position <= $2 order by position
