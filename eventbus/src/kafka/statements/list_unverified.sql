select id, topic, number, first_offset, last_offset, digest
from {eventbus.watermark} join {eventbus.forwarded} using (topic, number)
where id > verified_through
order by id
