-- Takes the due time from the live row after each given position, unless it is its strand's first.
-- Every search for due rows would have to step over it.
update {eventbus.delivery} set due_at = null
where due_at <= {now} and attempts = 0 and not running and not snoozed and (lane, position) in (
    select given.lane, (
        select min(live.position) from {eventbus.delivery} as live
        where live.{lane_of_group} = given.lane and live.strand = given.strand and live.dead = false
            and live.position > given.position
    )
    from {given}
    where given.position >= (
        select min(live.position) from {eventbus.delivery} as live
        where live.{lane_of_group} = given.lane and live.strand = given.strand and live.dead = false
    )
)
