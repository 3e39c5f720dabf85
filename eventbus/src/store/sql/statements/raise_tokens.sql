update {eventbus.lane} set token = token + 1 where consumer = $1
