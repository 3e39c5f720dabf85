insert into eventbus.lane (consumer, private_to, topic, number, base, cursor, kafka_floor)
select $1, $2, topic, number, base, start, kafka_floor from {given} order by ordinal
returning topic, number, id
