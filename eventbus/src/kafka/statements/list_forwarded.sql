select id, places from {eventbus.forwarded} where topic = $1 and number = $2 order by id
