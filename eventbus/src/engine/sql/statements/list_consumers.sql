select key, id, formerly, ordering, broadcast, paused, takes, rows_revision,
    kafka_floor is not null, kafka_seek
from eventbus.consumer
order by key
