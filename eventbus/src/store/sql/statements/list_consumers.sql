select key, id, former_ids, formerly, ordering, broadcast, holds, paused, takes, ignores, taken_after,
    seek_cursor, seek_skips, rows_revision, kafka_floor, kafka_seek, taken_since, flow
from {eventbus.consumer}
order by key
