-- With the forwarder's last write, which no node may have seen in Kafka yet.
select mark.topic, mark.number, arrivals, end_offset, last_offset, written_at, {now} as now
from {eventbus.watermark} as mark left join {eventbus.forwarded} as sent on sent.id = (
    select max(id) from {eventbus.forwarded} as own where own.topic = mark.topic and own.number = mark.number
)
