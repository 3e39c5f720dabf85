update {eventbus.consumer} set flow = $2 where key = $1
