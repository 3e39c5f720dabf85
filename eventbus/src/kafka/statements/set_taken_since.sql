update {eventbus.consumer} set taken_since = $2 where key = $1
