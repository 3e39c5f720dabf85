delete from {eventbus.delivery} where not dead and lane in (select lane from {given})
