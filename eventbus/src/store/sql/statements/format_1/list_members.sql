select consumer, node, takes, '[]' as ignores, cast(null as text) as ordering,
    cast(null as text) as renamed_from, '[]' as slow_calls, false as missed_events,
    leaving, expires_at < {now} as expired
from {eventbus.member} join {eventbus.node} on id = node
