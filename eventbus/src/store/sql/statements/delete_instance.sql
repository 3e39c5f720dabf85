delete from {eventbus.saga_instance} where consumer = $1 and key_hash = $2 and scope = $3
