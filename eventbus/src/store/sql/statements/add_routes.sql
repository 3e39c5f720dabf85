insert into {eventbus.saga_route} (consumer, position, strand)
select $1, position, strand from {given} where true {in_order}
on conflict (consumer, position) do nothing
