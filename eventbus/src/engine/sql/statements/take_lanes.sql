update eventbus.lane set
    holder = $1, token = token + 1, claimed_under = eventbus.incarnation(),
    suspect_through = given.suspect
from {given}
where id = given.lane
