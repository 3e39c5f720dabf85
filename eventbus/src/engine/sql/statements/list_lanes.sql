select consumer, id, token, cursor, holder, claimed_under <> eventbus.incarnation(), private_to,
    topic, number, base, coalesce(end_offset, 0),
    coalesce(kafka_floor, (select owner.kafka_floor from eventbus.consumer as owner where owner.key = consumer))
from eventbus.lane left join eventbus.watermark using (topic, number)
order by consumer, topic, number, id
