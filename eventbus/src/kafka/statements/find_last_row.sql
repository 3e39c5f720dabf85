select coalesce(max(position), 0) from {eventbus.delivery} where consumer = $1
