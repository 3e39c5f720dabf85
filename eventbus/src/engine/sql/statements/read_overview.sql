-- One statement, so that an event which is being relayed is counted once.
select chosen.name, coalesce(chosen.events, 0), chosen.oldest,
    statement_timestamp(), pg_postmaster_start_time(),
    pruned_through, (select max(position) from eventbus.log), (select count(*) from eventbus.delayed)
from eventbus.meta left join chosen on true
