select dead, lane, position, key from eventbus.delivery where consumer = $1
