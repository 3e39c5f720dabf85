delete from {eventbus.delivery} where lane in (select lane from {given})
