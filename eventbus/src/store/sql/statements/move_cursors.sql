-- The fence for all that a save writes: only the lanes returned here are written to. The token
-- alone would not do, since a failover that loses a claim gives its token to the next.
update {eventbus.lane} set
    cursor = given.new_cursor,
    holder = case when given.released then null else holder end,
    token = case when given.released then token + 1 else token end
from {given}
where id = given.lane and token = given.held_token and holder = $1
    and claimed_under = {server_epoch}
returning id
