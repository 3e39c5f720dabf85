select position, name, key from {eventbus.log} where position in (select place from {given})
