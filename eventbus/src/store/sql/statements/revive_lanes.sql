insert into {eventbus.lane} (id, consumer, number, private_to, topic, base, kafka_floor, cursor, token)
overriding system value
select id, consumer, number, private_to, topic, base, kafka_floor, cursor, token + 1
from {eventbus.lapsed_lane}
where private_to = $1 and consumer in (select key from {eventbus.consumer})
returning id
