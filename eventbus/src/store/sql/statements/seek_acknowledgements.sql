delete from {eventbus.acknowledgement}
where lane in (select id from {eventbus.lane} where consumer = $1) and not exists (
    select 1 from {eventbus.delivery} as kept
    where kept.lane = {eventbus.acknowledgement}.lane
        and kept.position = {eventbus.acknowledgement}.position
)
