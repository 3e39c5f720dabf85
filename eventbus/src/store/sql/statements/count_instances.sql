select
    (select count(*) from {eventbus.saga_instance} where consumer = $1 and phase = 'open') as open,
    (select min(started_at) from {eventbus.saga_instance} where consumer = $1 and phase = 'open') as oldest_open,
    (select count(*) from {eventbus.saga_instance} where consumer = $1 and phase = 'waiting') as waiting,
    (select cast(coalesce(sum(ignored), 0) as bigint) from {eventbus.saga_instance}
     where consumer = $1 and ignored > 0) as ignored
