update {eventbus.consumer} set paused = $2 where key = $1
