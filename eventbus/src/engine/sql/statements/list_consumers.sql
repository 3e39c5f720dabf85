select key, id, formerly, ordering, broadcast, paused, takes, rows_revision
from eventbus.consumer
order by key
