delete from {eventbus.presence} where node = $1
