select own.id from {eventbus.lane} as own join {given} on own.id = given.lane and own.token = given.held_token
order by own.id
{for no key update of own}
