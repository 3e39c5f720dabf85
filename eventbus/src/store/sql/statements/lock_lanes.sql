select id from {eventbus.lane} where consumer = $1 order by id
{for update}
