-- The fence for all that a save writes: only the lanes returned here are written to.
update eventbus.lane set
    cursor = given.new_cursor,
    holder = case when given.released then null else holder end,
    token = case when given.released then token + 1 else token end
from {given}
where id = given.lane and token = given.held_token and claimed_under = pg_postmaster_start_time()
returning id
