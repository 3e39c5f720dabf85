delete from {eventbus.acknowledgement}
where (lane, position) in (select lane, position from {given})
