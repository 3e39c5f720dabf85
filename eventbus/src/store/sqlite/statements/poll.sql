select
    (select position from {eventbus.head}) as head,
    revision,
    exists (select 1 from {eventbus.node} where expires_at < {now}) as nodes_expired,
    (select min(due_at) from {eventbus.delayed}) as due_at,
    {now} as now
from {eventbus.meta}
