delete from {eventbus.delivery} where (lane, position) in (select lane, position from {given})
