delete from {eventbus.forwarded} where topic = $1 and number = $2 and id <= $3 and last_offset < $4
