select consumer, node, coalesce(known_takes, takes) as takes, ignores, ordering, renamed_from, slow_calls, missed_events,
    leaving, expires_at < {now} as expired
from {eventbus.member} as member join {eventbus.node} on id = node
order by consumer, member.takes, node
