update {eventbus.consumer} set kafka_floor = $2, kafka_seek = null where key = $1
