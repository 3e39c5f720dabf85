select position, strand from {eventbus.saga_route}
where consumer = $1 and position > $2 and position <= $3
order by position
