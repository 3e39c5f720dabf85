select consumer, id, token, cursor, holder, claimed_under <> pg_postmaster_start_time(), private_to
from eventbus.lane
order by consumer, number, id
