update {eventbus.lane} set cursor = $2 where consumer = $1 and cursor < $2
