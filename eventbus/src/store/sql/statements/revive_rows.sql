update {eventbus.delivery}
set consumer = (select owner.consumer from {eventbus.lane} as owner where owner.id = {eventbus.delivery}.lane)
where lane in (select lane from {given})
