insert into {eventbus.acknowledgement} (lane, position)
select lane, position from {given} where true
on conflict (lane, position) do nothing
returning lane || ' ' || position as answer
