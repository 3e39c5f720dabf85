-- The first live row of each strand has a due time, and is the strand's oldest.
with owner as (select key, flow, coalesce(seek_cursor, 9223372036854775807) as through, seek_skips from {eventbus.consumer}),
kept as not materialized (
    select owner.key as owner_key, live.* from owner, {eventbus.delivery} as live
    where live.position - 0 <= owner.through and (live.resubmitted or not owner.seek_skips)
)
select owner.key as consumer_key,
    (select count(*) from {eventbus.delivery} where consumer = owner.key and dead) as dead,
    (select count(*) from kept where owner_key = owner.key and consumer = owner.key and due_at is not null)
    + (select count(*) from kept
       where owner_key = owner.key and dead = false and due_at is null
           and lane in (select home.id from {eventbus.lane} as home where home.consumer = owner.key)) as live,
    (select count(*) from kept
     where owner_key = owner.key and consumer = owner.key and due_at is not null and attempts > 0 and not snoozed) as retrying,
    (select min(coalesce(resubmitted_at, published_at)) from kept where owner_key = owner.key and consumer = owner.key and due_at is not null)
        as oldest_live,
    (select count(*) from kept where owner_key = owner.key and consumer = owner.key and due_at is not null and snoozed)
        as snoozed,
    (select min(coalesce(resubmitted_at, published_at)) from kept
     where owner_key = owner.key and consumer = owner.key and due_at is not null and snoozed) as oldest_snoozed,
    (select min(coalesce(resubmitted_at, published_at)) from kept
     where owner_key = owner.key and consumer = owner.key and due_at is not null and not snoozed
         and {tenant} not in (select value from {paused_tenants})) as oldest_unexplained
from owner
