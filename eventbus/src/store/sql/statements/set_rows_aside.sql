update {eventbus.delivery} set consumer = 0, running = false where not dead and lane in (select lane from {given})
