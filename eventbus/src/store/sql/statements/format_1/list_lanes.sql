select consumer, id, token, cursor, holder, false as void, private_to,
    topic, number, base, coalesce(end_offset, 0) as end_offset, cast(null as bigint) as began_at,
    '[]' as bad_headers, false as gone,
    coalesce(kafka_floor, (select owner.kafka_floor from {eventbus.consumer} as owner where owner.key = consumer))
        as kafka_floor,
    $1 is null as has_gap
from {eventbus.lane} left join {eventbus.watermark} using (topic, number)
order by consumer, topic, number, id
