delete from {eventbus.lane} where id in (select lane from {given})
