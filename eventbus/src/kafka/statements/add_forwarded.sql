insert into {eventbus.forwarded} (
    topic, number, partitions, first_offset, last_offset, first_position, last_position, digest, places, written_at
)
select topic, number, partitions, first_offset, last_offset, first_position, last_position, digest, places, {now}
from {given} {in_order}
