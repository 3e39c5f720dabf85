select position, published_at, {event} from {eventbus.read_log}($1, $2)
