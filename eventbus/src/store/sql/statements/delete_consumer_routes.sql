delete from {eventbus.saga_route} where consumer = $1
