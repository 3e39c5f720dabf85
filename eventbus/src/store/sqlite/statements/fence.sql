select '' as answer
from {eventbus.lane} as held join {given} on held.id = given.lane and held.token = given.held_token
where held.holder = $1
