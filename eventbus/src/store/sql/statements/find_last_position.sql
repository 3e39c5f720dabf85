select max(position) from {eventbus.log}
