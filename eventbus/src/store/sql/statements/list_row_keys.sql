select lane, position, name, key from {eventbus.delivery} where consumer = $1
