-- The bounds on a step of pruning: the slowest cursor, the earliest pending seek, what has yet to
-- reach Kafka or to be read there, the event before the first young one, and the step's last event.
select
    (select min(cursor) from {eventbus.lane} where topic is null) as cursor,
    (select min(seek_cursor) from {eventbus.consumer}) as seek,
    (select min(after_position) from {eventbus.unforwarded}
     where exists (select 1 from {eventbus.consumer} where id like 'eventbus.%')) as unforwarded,
    (select min(first_position) - 1 from {eventbus.forwarded}
     where exists (select 1 from {eventbus.consumer} where kafka_floor is not null)) as forwarded,
    (select min(position) - 1 from {eventbus.log}
     where position > $1 and position <= $2 and published_at > {now} - $3) as retention,
    (select coalesce(max(position), $1) from {eventbus.log} where position > $1 and position <= $2) as step
