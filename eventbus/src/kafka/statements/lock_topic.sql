select id from {eventbus.lane} where topic = $1 order by id
{for update}
