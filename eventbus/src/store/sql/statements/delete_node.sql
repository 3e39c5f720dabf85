delete from {eventbus.node} where id = $1
