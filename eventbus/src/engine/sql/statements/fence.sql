-- The token is part of a unique key, so this lock makes a change of hands wait for the commit,
-- and lets cursor saves through.
select held.id
from eventbus.lane as held join {given} on held.id = given.lane and held.token = given.held_token
where held.holder = $1 and held.claimed_under = eventbus.incarnation()
order by held.id
for key share of held
