update {eventbus.lane} set base = $2, cursor = $3, kafka_floor = coalesce($4, kafka_floor), token = token + 1
where id = $1
