update {eventbus.lane} set
    holder = $1, token = token + 1, claimed_under = {server_epoch},
    suspect_through = given.suspect
from {given}
where id = given.lane
