update {eventbus.consumer} set kafka_floor = $2, kafka_seek = $3 where key = $1
