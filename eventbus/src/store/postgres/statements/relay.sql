-- At any other level, the relay would not see what the last holder of its lock has done.
select head, behind, next_delayed_micros, revision, nodes_expired, news, incarnation, snapshot, last_turn
from {eventbus.relay}({relay_arguments})
where current_setting('transaction_isolation') = 'read committed'
