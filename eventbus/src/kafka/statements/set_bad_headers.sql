update {eventbus.lane} set bad_headers = $2 where id = $1
