update {eventbus.delivery} set consumer = $1 where consumer = $2
