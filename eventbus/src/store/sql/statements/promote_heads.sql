-- Keeps the rule that the first live row of every strand has a due time.
update {eventbus.delivery} set due_at = {now}
where due_at is null and (lane, position) in (
    select given.lane, (
        select min(live.position) from {eventbus.delivery} as live
        where live.{lane_of_group} = given.lane and live.strand = given.strand and live.dead = false
    )
    from {given}
)
