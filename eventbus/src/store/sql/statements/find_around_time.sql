-- A node of format 1 prunes without a note of the time. What it deleted is older than what is left.
select (select min(position) from {eventbus.log} where published_at >= $1) as first_since,
    case when noted.pruned_through = whole.pruned_through then noted.pruned_until end as pruned_until,
    coalesce((select published_at from {eventbus.log} where position = whole.pruned_through + 1), {now})
        as oldest_kept
from {eventbus.meta} as whole, {eventbus.retention} as noted
