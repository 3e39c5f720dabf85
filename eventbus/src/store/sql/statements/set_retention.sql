update {eventbus.retention} set micros = coalesce($1, micros), by_name = $2
