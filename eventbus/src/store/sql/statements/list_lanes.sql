-- $1 is the group of the rows that mark a gap in a keyed consumer's partition.
select consumer, id, token, cursor, holder, claimed_under <> {server_epoch} as void, private_to,
    topic, number, base, coalesce(end_offset, 0) as end_offset, began_at, bad_headers, coalesce(gone, false) as gone,
    coalesce(kafka_floor, (select owner.kafka_floor from {eventbus.consumer} as owner where owner.key = own.consumer))
        as kafka_floor,
    case when topic is null then false else exists (
        select 1 from {eventbus.delivery} as gap where gap.{lane_of_group} = own.id and gap.strand = $1
    ) end as has_gap
from {eventbus.lane} as own left join {eventbus.watermark} using (topic, number)
order by consumer, topic, number, id
