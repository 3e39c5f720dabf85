delete from {eventbus.member} where consumer = $1
