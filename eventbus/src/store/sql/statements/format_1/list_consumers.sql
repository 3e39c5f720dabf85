select key, id, '[]' as former_ids, formerly, ordering, broadcast, holds, paused, takes, '[]' as ignores,
    '{}' as taken_after, cast(null as bigint) as seek_cursor, false as seek_skips, rows_revision, '{}' as flow,
    kafka_floor, kafka_seek, '{}' as taken_since
from {eventbus.consumer}
order by key
