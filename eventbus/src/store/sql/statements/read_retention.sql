select coalesce((select max(retention_micros) from {eventbus.presence}), micros) as in_force, by_name,
    node.retention_by_name as of_node
from {eventbus.retention} left join {eventbus.presence} as node on node.retention_by_name <> '{}'
