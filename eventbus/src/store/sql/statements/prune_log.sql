delete from {eventbus.log} where position > $1 and position <= $2
