select * from {eventbus.saga_instance}
where consumer = $1 and ($2 is null or phase = $2) and ($3 is null or tenant = $3)
    and ($4 is null or started_at <= $4) and ($5 is null or {strpos}(state, $5) > 0)
    and (not $6 or ignored > 0)
order by started_at, key_hash, scope
limit $7 offset $8
