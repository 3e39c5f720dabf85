-- Of several nodes' rows for one event, one moves now and the others at a later call.
update {eventbus.delivery} set lane = $1
where (lane, position) in (
    select min(stray.lane), stray.position
    from {eventbus.lane} as own join {eventbus.delivery} as stray on stray.consumer = own.consumer
    where own.id = $1 and own.token = $2
        and stray.due_at is not null and stray.position <= own.cursor
        and not exists (select 1 from {eventbus.lane} as home where home.id = stray.lane)
        and not exists (select 1 from {eventbus.delivery} as taken
                        where taken.lane = $1 and taken.position = stray.position)
    group by stray.position
)
