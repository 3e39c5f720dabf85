delete from {eventbus.delivery} where consumer = $1
