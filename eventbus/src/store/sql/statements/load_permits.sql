select given.ordinal, {now} as now, kept.node, kept.held, kept.wanted, kept.at, kept.interval_nanos
from {given} left join {eventbus.permit} as kept on kept.scope = given.scope and kept.tenant = given.tenant
    and (kept.node = '' or exists (select 1 from {eventbus.node} as live where live.id = kept.node and live.expires_at >= {now}))
