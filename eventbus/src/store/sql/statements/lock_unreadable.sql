select 1 from {eventbus.unreadable} where consumer = $1 and name_hash = $2
{for update}
