with chosen as (
    select position, published_at, {event} from {eventbus.log}
    where position > $1 and position <= $2
        and ($3 is null or name like $3)
        and ($4 is null or id = $4)
        and ($5 is null or key = $5)
        and ($6 is null or tenant = $6)
        and ($7 is null or coalesce(correlation_id, id) = $7)
        and ($9 is null or published_at >= $9)
        and ($10 is null or published_at <= $10)
        and ($8 is null or {strpos}(payload, $8) > 0)
)
