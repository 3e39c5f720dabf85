-- An event that still has a row will be delivered again, and needs its acknowledgement then.
delete from {eventbus.acknowledgement} where (lane, position) in (
    select done.lane, done.position
    from {given} join {eventbus.acknowledgement} as done
        on done.lane = given.lane and done.position > given.low and done.position <= given.high
    where not exists (
        select 1 from {eventbus.delivery} as kept
        where kept.lane = done.lane and kept.position = done.position
    )
)
