insert into {eventbus.lane} (consumer, private_to, topic, number, base, cursor, began_at, kafka_floor)
select $1, $2, topic, number, base, start, start - base, kafka_floor from {given} {in_order}
returning topic, number, id
