delete from {eventbus.lane} where consumer = $1
