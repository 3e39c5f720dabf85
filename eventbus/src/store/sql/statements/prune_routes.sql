delete from {eventbus.saga_route} where (consumer, position) in (
    select route.consumer, route.position
    from (select consumer, min(cursor) as passed from {eventbus.lane} where topic is null group by consumer) as slowest
    join {eventbus.saga_route} as route on route.consumer = slowest.consumer and route.position <= slowest.passed
    limit $1
)
returning 1
