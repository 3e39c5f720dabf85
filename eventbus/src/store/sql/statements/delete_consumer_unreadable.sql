delete from {eventbus.unreadable} where consumer = $1
