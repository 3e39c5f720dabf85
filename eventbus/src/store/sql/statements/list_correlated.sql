select position, published_at, {event_without_payload} from {eventbus.log}
where correlation_id is not null and substr(correlation_id, 1, 200) = substr($1, 1, 200)
    and correlation_id || '' = $1 and position > $2
order by position
limit $3
