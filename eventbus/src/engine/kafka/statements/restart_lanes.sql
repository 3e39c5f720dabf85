-- The base is compared so that two nodes which notice the same loss restart a lane once.
update eventbus.lane set
    base = case when base > cursor then base else cursor end + $1, token = token + 1
from {given}
where id = given.lane and base = given.old_base
