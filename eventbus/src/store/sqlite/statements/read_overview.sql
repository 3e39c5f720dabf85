-- Publishers append straight to the log, and there is no server that could restart.
select null as name, {now} as now, 0 as started_at,
    pruned_through, (select max(position) from {eventbus.log}) as head,
    (select count(*) from {eventbus.delayed}) as delayed
from {eventbus.meta}
