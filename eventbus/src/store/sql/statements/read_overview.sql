-- One statement, so that an event which is being relayed is counted once.
select unrelayed.name, unrelayed.events, unrelayed.oldest, {now} as now, pg_postmaster_start_time() as started_at,
    pruned_through, (select max(position) from {eventbus.log}) as head,
    (select count(*) from {eventbus.delayed}) as delayed
from {eventbus.meta} left join (
    select name, count(*) as events, min(published_at) as oldest from {eventbus.outbox} group by name
) as unrelayed on true
