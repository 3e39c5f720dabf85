-- An attempt that was running when its node died is spent. Any other never began or has no
-- known outcome, and is not.
update {eventbus.delivery} set
    running = false,
    interrupted = given.abandoned,
    attempts = attempts + case when given.abandoned then 1 else 0 end
from {given}
where running and {eventbus.delivery}.lane = given.lane
