delete from eventbus.delivery where consumer = $1 and position > $2
