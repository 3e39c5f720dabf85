delete from {eventbus.schedule} where id = $1 and state = $2 returning id
