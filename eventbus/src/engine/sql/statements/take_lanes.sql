update eventbus.lane set
    holder = $1, token = token + 1, claimed_under = pg_postmaster_start_time(),
    suspect_through = given.suspect
from {given}
where id = given.lane
