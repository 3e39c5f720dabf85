delete from {eventbus.lapsed_lane} where id in (select lane from {given})
