delete from {eventbus.consumer} where key = $1
