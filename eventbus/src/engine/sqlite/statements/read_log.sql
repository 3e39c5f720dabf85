-- sqlx copies each column under SQLite's global lock, which costs more than packing them does.
select json_array(position, published_at, id, name, key, occurred_at, tenant, correlation_id,
    causation_id, traceparent, tracestate, depth), payload
from eventbus.log
where position > $1 and position <= $2
order by position
