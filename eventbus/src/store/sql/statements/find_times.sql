select position, published_at from {eventbus.log} where position in (select wanted from {given})
