select * from {eventbus.saga_instance}
where consumer = $1 and (key_hash, scope) > ($2, $3)
order by key_hash, scope
limit $4
