select max(position) from {eventbus.acknowledgement} where lane in (select lane from {given})
