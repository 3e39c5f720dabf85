delete from {eventbus.saga_instance} where consumer = $1
