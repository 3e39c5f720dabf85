delete from {eventbus.delivery} where (lane, position) in (
    select passed.lane, passed.position
    from {given} join {eventbus.delivery} as passed on passed.lane = given.sought
    where passed.position > given.new_cursor or $1 and not passed.dead and not passed.resubmitted
)
