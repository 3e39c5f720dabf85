insert into {eventbus.lapsed_lane}
    (id, consumer, number, private_to, topic, base, kafka_floor, cursor, token, lapsed_at)
select id, consumer, number, private_to, topic, base, kafka_floor, cursor, token, {now}
from {eventbus.lane} where private_to in (select gone from {given})
{for update}
