update {eventbus.consumer} set formerly = $2, former_ids = $3 where key = $1
