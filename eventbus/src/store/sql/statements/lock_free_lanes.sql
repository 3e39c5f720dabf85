select free.id, free.token, free.number, free.cursor, free.suspect_through, free.holder,
    (select free.base + known.end_offset from {eventbus.watermark} as known
     where known.topic = free.topic and known.number = free.number) as partition_head
from {eventbus.lane} as free join {given} on free.id = given.lane and free.token = given.held_token
where {server_epoch} = $2 and (
    free.holder is null or free.holder = $1
    or not exists (select 1 from {eventbus.node} as live where live.id = free.holder)
)
{for update of free skip locked}
