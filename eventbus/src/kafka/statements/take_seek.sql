update {eventbus.consumer} set kafka_seek = null where key = $1 and kafka_seek = $2 returning key
