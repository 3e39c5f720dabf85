select (select coalesce(max(depth), 0) from {eventbus.log} where position > $1) as deepest, pruned_through
from {eventbus.meta}
