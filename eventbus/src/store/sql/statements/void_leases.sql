update {eventbus.lane} set token = token + 1, kafka_floor = null where consumer = $1
